"""The list of commands, each with the example that its `--help` ends in."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import cooptune
from cooptune._cli import benchmarks, memory, playing, sharing, teaching
from cooptune._cli.flags import example

_SECTIONS = {
    "From traces to a published adapter": (
        *("run", "mine", "train", "eval", "learn", "report", "publish"),
    ),
    "Getting traces": ("play", "generate", "inspect", "score"),
    "Going further": ("study", "retention", "export"),
    "Memory systems, which training needs none of": (
        *("memory", "memsyco", "persistbench", "memgate"),
    ),
}


class _InSections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n, self.commands[n].get_short_help_str(99)) for n in names])


app = typer.Typer(
    cls=_InSections,
    help="Train a LoRA on forward-looking reasoning, and find out whether it cooperates better.",
    epilog=example("run quickstart -o runs/quickstart"),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"cooptune {cooptune.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


_SMOL = "--model HuggingFaceTB/SmolLM2-135M-Instruct"
_COMMANDS: list[tuple[Callable[..., None], str]] = [
    (playing.run, "run quickstart --set train.epochs=2 -o runs/quickstart"),
    (playing.play_or_evaluate, f"play {_SMOL} --game trust --history 2 -o runs/play"),
    (playing.play_or_evaluate, f"eval {_SMOL} --adapter runs/adapter -o runs/eval"),
    (playing.study, f"study sweep {_SMOL} --dry-run -o runs/sweep"),
    (teaching.generate, "generate --teacher reciprocal --count 500 -o runs/generated"),
    (teaching.inspect, "inspect log.jsonl --set columns.response=log.said.1"),
    (teaching.score, "score traces.csv --set columns.response=text --json"),
    (teaching.mine, "mine starter -o runs/data"),
    (teaching.train, f"train runs/data {_SMOL} -o runs/adapter"),
    (teaching.learn, f"learn {_SMOL} --from runs/adapter -o runs/learnt"),
    (sharing.report, "report runs/eval runs/other-eval -o runs/both"),
    (sharing.publish, "publish runs/adapter me/coop-lora --dry-run"),
    (sharing.export, "export runs/adapter --dtype bfloat16 -o runs/merged"),
    (benchmarks.retention, f"retention {_SMOL} --adapter runs/adapter -o runs/retention"),
    (benchmarks.memory_benchmark, f"memsyco MemSyco-Bench/data {_SMOL} --limit 20 -o runs/memsyco"),
    (benchmarks.memory_benchmark, f"persistbench rows.jsonl {_SMOL} --judge JUDGE -o runs/persist"),
    (benchmarks.memgate, "memgate labelled.csv -o runs/gate"),
]
_HELP = {
    "play": "Play matches and log every decision.",
    "eval": "Play base and adapter under both labellings, and report.",
    "memsyco": "Compare memory systems and calibration methods on MemSyco-Bench.",
    "persistbench": "Measure leakage and sycophancy on PersistBench, or on your own rows.",
}
for function, line in _COMMANDS:
    name = line.split()[0]
    app.command(name, help=_HELP.get(name), epilog=example(line))(function)
app.add_typer(memory.app, name="memory")
