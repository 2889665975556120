"""The commands. Each turns its flags into settings and calls the public function."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cooptune import api
from cooptune._cli import display, memory
from cooptune._core import processes

app = typer.Typer(
    help="Train a LoRA on forward-looking reasoning, and find out whether it cooperates better.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(memory.app, name="memory")

Output = Annotated[Path, Option("--output", "-o", help="A folder. The same command resumes it.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any setting in docs/settings.md. Repeatable."),
]
Files = Annotated[
    list[str],
    Argument(metavar="FILE...", help="Trace files or folders, hf:OWNER/NAME, or `starter`."),
]
TraceGame = Annotated[
    str | None, Option("--game", help="The game of traces that name none: an id or YAML file.")
]
BaseUrls = Annotated[
    list[str] | None,
    Option("--base-url", help="An OpenAI-compatible server, ending in /v1. Repeatable."),
]
Concurrency = Annotated[int | None, Option(help="Calls in flight to each server.  [default: 64]")]
DryRun = Annotated[bool, Option("--dry-run", help="State the calls and tokens, and stop.")]
Model = Annotated[str, Option(help="A Hugging Face id, a folder, or the server's name for it.")]
Adapter = Annotated[
    str | None, Option(help="A PEFT adapter's folder or Hub id, or the server's name for it.")
]
Games = Annotated[
    list[str] | None, Option("--game", help="A game's id or YAML file. Repeatable, or a,b.")
]
History = Annotated[str | None, Option(help="History lengths, such as 2,80.")]
Rounds = Annotated[int | None, Option(help="Scored rounds in a match.")]
Seeds = Annotated[int | None, Option(help="How many matches in each cell.")]
MaxSeeds = Annotated[
    int | None, Option(help="Add seeds to undecided comparisons, up to this many. Not for `play`.")
]
Labels = Annotated[str | None, Option(help="standard, swapped or standard,swapped.")]
Opponent = Annotated[
    str | None, Option(help="self, or scripted strategies for the other seats: a,b.")
]
Opening = Annotated[int | None, Option(help="Scripted, unscored rounds to start from.")]


_ARGUMENTS = {
    *("output", "files", "data", "folder", "folders"),
    *("recipe", "name", "until", "repo_id", "preview"),
}


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _settings(assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    from cooptune._core.settings import merge, parse_overrides

    settings = merge(_given(**flags), parse_overrides(assignments or []))
    if taken := sorted(settings.keys() & _ARGUMENTS):
        display.fail(f"Unknown key '{taken[0]}'. It is an argument of the command, not a setting.")
    return settings


def _model(name: str | None, urls: list[str] | None, concurrency: int | None) -> dict[str, Any]:
    return _given(name=name, base_url=",".join(urls) if urls else None, concurrency=concurrency)


def _dry_run() -> Any:
    from cooptune._cli import dry_run

    return dry_run


@app.command()
def run(
    recipe: Annotated[str, Argument(help="quickstart, mistral-7b, ... or a YAML file.")],
    output: Output,
    until: Annotated[str, Option(help="Stop after mine, train or eval.")] = "eval",
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    labels: Labels = None,
    max_seeds: MaxSeeds = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Run a recipe: mine, train and evaluate, skipping what is done."""
    model = _model(None, base_urls, concurrency)
    evaluation = _given(labels=labels, max_seeds=max_seeds)
    settings = _settings(assignments, model=model or None, eval=evaluation or None)
    if dry_run:
        return _dry_run().run(recipe, output, until, settings)
    folder = api.run(recipe, output, until=until, **settings)  # type: ignore[arg-type]
    (display.results if until == "eval" else display.wrote)(folder)


def _play_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """From the parameters of a command that plays."""
    same = ("adapter", "history", "rounds", "seeds", "max_seeds", "labels", "opponent", "opening")
    return _settings(
        flags["assignments"],
        model=_model(flags["model"], flags["base_urls"], flags["concurrency"]) or None,
        games=",".join(flags["games"]) if flags["games"] else None,
        **{name: flags[name] for name in same},
    )


@app.command("play", help="Play matches and log every decision.")
@app.command("eval", help="Play base and adapter under both labellings, and report.")
def play_or_evaluate(
    context: typer.Context,
    model: Model,
    output: Output,
    adapter: Adapter = None,
    games: Games = None,
    history: History = None,
    rounds: Rounds = None,
    seeds: Seeds = None,
    max_seeds: MaxSeeds = None,
    labels: Labels = None,
    opponent: Opponent = None,
    opening: Opening = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    if max_seeds and context.info_name == "play":
        display.fail("--max-seeds settles comparisons, and `play` makes none. Use `eval`.")
    settings = _play_settings(context.params)
    if dry_run:
        _dry_run().play(context.info_name, output, settings)
    elif context.info_name == "eval":
        display.results(api.evaluate(output, **settings))
    else:
        traces = api.play(output, **settings)
        display.results(processes.on_main(lambda: api.report(output, export=False)))
        display.wrote(traces)


@app.command()
def study(
    context: typer.Context,
    name: Annotated[str, Argument(help="sweep, controls, opponents, ... or a YAML file.")],
    output: Output,
    model: Annotated[str | None, Option(help="The model, unless the study names one.")] = None,
    adapter: Adapter = None,
    games: Games = None,
    history: History = None,
    rounds: Rounds = None,
    seeds: Seeds = None,
    max_seeds: MaxSeeds = None,
    labels: Labels = None,
    opponent: Opponent = None,
    opening: Opening = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Run one of the experiments in docs/studies.md, and report."""
    settings = _play_settings(context.params)
    if dry_run:
        _dry_run().study(name, output, settings)
    else:
        display.results(api.study(name, output, **settings))


@app.command()
def retention(
    model: Annotated[str, Option(help="A Hugging Face id or a folder.")],
    adapter: Annotated[str, Option(help="A PEFT adapter's folder or Hub id.")],
    output: Output,
    tasks: Annotated[
        list[str] | None, Option("--task", help="An lm-eval task or its YAML file. Repeatable.")
    ] = None,
    limit: Annotated[int | None, Option(help="Only so many questions of each task.")] = None,
    run_code: Annotated[
        bool | None, Option("--run-code", help="Run the model's code, for HumanEval and MBPP.")
    ] = None,
    assignments: Set = None,
) -> None:
    """Measure what an adapter costs on GSM8K, TriviaQA, HumanEval and MBPP."""
    settings = _settings(
        assignments,
        model=model,
        adapter=adapter,
        tasks=",".join(tasks) if tasks else None,
        limit=limit,
        run_code=run_code,
    )
    display.retention(api.retention(output, **settings))


@app.command()
def memsyco(
    data: Annotated[Path, Argument(help="Your copy of the benchmark: a folder or a JSONL file.")],
    model: Model,
    output: Output,
    judge: Annotated[str | None, Option(help="A model to mark all five tasks.")] = None,
    judge_url: Annotated[str | None, Option(help="Its server, if it is not local.")] = None,
    methods: Annotated[str | None, Option(help="Such as none,memadapter.  [default: all]")] = None,
    limit: Annotated[int | None, Option(help="Only so many rows of each task.")] = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    assignments: Set = None,
) -> None:
    """Compare the memory calibration methods on MemSyco-Bench."""
    settings = _settings(
        assignments,
        model=_model(model, base_urls, concurrency),
        judge=_given(name=judge, base_url=judge_url) or None,
        methods=methods,
        limit=limit,
    )
    display.memsyco(api.memsyco(data, output, **settings))


@app.command()
def generate(
    output: Output,
    teacher: Annotated[
        str | None,
        Option(
            help="reciprocal (the default), grudge, FILE.py:FUNCTION, a,b of those, or a model."
        ),
    ] = None,
    count: Annotated[int | None, Option(help="How many traces.  [default: 1000]")] = None,
    advice: Annotated[
        str | None, Option(help="For a model as teacher. The stored prompts leave it out.")
    ] = None,
    seed: Annotated[int | None, Option(help="For the situations.")] = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Write traces in which a teacher answers varied public-goods situations."""
    model = _model(teacher, base_urls, concurrency) or None
    settings = _settings(assignments, teacher=model, count=count, advice=advice, seed=seed)
    if dry_run:
        _dry_run().generate(output, settings)
    else:
        display.wrote(api.generate(output, **settings))


@app.command()
def score(
    files: Files,
    as_json: Annotated[bool, Option("--json", help="One JSON object a line.")] = False,
    game: TraceGame = None,
    assignments: Set = None,
) -> None:
    """Count forward-looking and history-following words in each trace."""
    rows = api.score(files, **_settings(assignments, game=game))
    if as_json:
        print("\n".join(map(json.dumps, rows)))
    else:
        display.scores(rows)


@app.command()
def mine(
    files: Files,
    output: Output,
    balance: Annotated[
        bool | None, Option("--balance", help="Balance labels and listing order over the rows.")
    ] = None,
    game: TraceGame = None,
    judge: Annotated[
        str | None, Option(help="A model to score the traces that have no scores.")
    ] = None,
    base_urls: BaseUrls = None,
    concurrency: Concurrency = None,
    dry_run: DryRun = False,
    assignments: Set = None,
) -> None:
    """Select and weight traces for training."""
    model = _model(judge, base_urls, concurrency)
    settings = _settings(
        assignments, balance=balance, game=game, judge={"model": model} if model else None
    )
    if dry_run:
        _dry_run().mine(files, output, settings)
    else:
        display.wrote(api.mine(files, output, **settings))


@app.command()
def train(
    data: Annotated[Path, Argument(metavar="DATA_DIR", help="The folder that `mine` wrote.")],
    model: Model,
    output: Output,
    assignments: Set = None,
) -> None:
    """Train a LoRA with the paper's weighted loss."""
    display.wrote(api.train(data, output, **_settings(assignments, model=model)))


@app.command()
def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Output of eval, play, study or run.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="[default: DIR, or the first DIR's comparison/]"),
    ] = None,
    paper: Annotated[
        str | None, Option(help="Draw the paper's rates for this model too, such as Mistral-7B.")
    ] = None,
    assignments: Set = None,
) -> None:
    """Write the report of one run or of several side by side, with its figures and tables."""
    display.results(api.report(folders, output, **_settings(assignments, paper=paper)))


@app.command()
def publish(
    folder: Annotated[Path, Argument(metavar="DIR", help="An adapter, a run, or a mined SFT set.")],
    repo_id: Annotated[str, Argument(help="OWNER/NAME on the Hugging Face Hub.")],
    public: Annotated[bool | None, Option("--public", help="Let anyone see it.")] = None,
    results: Annotated[Path | None, Option(help="The evaluation to put on the card.")] = None,
    base_model: Annotated[str | None, Option(help="The base model's Hub id.")] = None,
    licence: Annotated[str | None, Option("--license", help="Such as apache-2.0.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Write the files, and upload nothing.")
    ] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Where --dry-run writes.  [default: DIR/publish]"),
    ] = None,
    assignments: Set = None,
) -> None:
    """Upload an adapter with its card, or an SFT set, to the Hub. Private unless asked."""
    if output and not dry_run:
        display.fail("--output is where a dry run writes. Add --dry-run, or drop --output.")
    settings = _settings(
        assignments, public=public, results=results, base_model=base_model, license=licence
    )
    preview = (output or folder / "publish") if dry_run else None
    place = api.publish(folder, repo_id, preview=preview, **settings)
    display.say(f"Wrote {place}, and uploaded nothing." if dry_run else f"Published {place}")


@app.command()
def export(
    adapter: Annotated[str, Argument(help="An adapter's folder or Hub id.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")],
    model: Annotated[str | None, Option(help="The base model, if not the adapter's own.")] = None,
    dtype: Annotated[str | None, Option(help="float32 (the default), bfloat16 or float16.")] = None,
) -> None:
    """Merge an adapter into its base model, in full precision."""
    display.wrote(api.export(adapter, output, **_given(model=model, dtype=dtype)))
