"""The cards that go to the Hub. They name chosen facts, and never copy a manifest whole."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cooptune._core.hub import VOCABULARY_FILES, public_name
from cooptune._core.pages import render
from cooptune._core.settings import Settings
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.run import Run
from cooptune.games.game import TRAINING_GAME
from cooptune.games.loading import load_game
from cooptune.learning.config import LearnConfig
from cooptune.mining.audit import filters_on_the_move
from cooptune.mining.config import MineConfig
from cooptune.models.adapters import peft_settings, tokenizer_files, trained_layers, weight_names
from cooptune.prompts.config import PromptConfig, from_record, with_recorded_prompt
from cooptune.prompts.recollection import Recollection
from cooptune.prompts.writing import render_prompt
from cooptune.publishing.repeating import lineage, repeating_commands
from cooptune.reporting.cautions import warnings
from cooptune.reporting.findings import findings_of
from cooptune.reporting.methods import further_rules, sampling
from cooptune.reporting.scorecard import scorecards
from cooptune.reporting.summary import paragraphs
from cooptune.traces.importers.sources import BUNDLED, ONE_TABLE, STARTER
from cooptune.training.config import TrainConfig

# The miner's other warnings are about files, and may name them or quote their rows.
_IS_OF_THE_ROWS = re.compile(
    r"The (?:labels|moves|selection|rows|\S+ control) |It is not known whether|Every row|"
    r"[\d,]+ (?:of the|selected traces|of [\d,]+ matched)"
)


def as_code(text: object, longest: int = 200) -> str:
    """Text from a user or a model, in a form that Markdown cannot act on."""
    return "`" + re.sub(r"[`|\s]+", " ", str(text)).strip()[:longest] + "`"


def _front_matter(metadata: dict[str, Any]) -> str:
    known = {key: value for key, value in metadata.items() if value}
    return f"---\n{yaml.safe_dump(known, sort_keys=False, allow_unicode=True)}---\n"


def _provenance(mining: dict[str, Any] | None) -> dict[str, Any] | None:
    if not mining:
        return None
    prompt = from_record(mining["config"].get("prompt", {}))
    config, summary = MineConfig.build(mining["config"] | {"prompt": prompt}), mining["summary"]
    models: Counter[str] = Counter()
    for name, count in summary["source_models"].items():
        models[public_name(name)] += count
    rows = summary["train_rows"] + summary["validation_rows"]
    return {
        "config": config,
        "funnel": summary["funnel"],
        "rows": rows,
        "scripted_rows": summary.get("scripted_rows", 0),
        "balanced_rows": summary["balanced_rows"],
        "wording_was_varied": summary.get("wording_was_varied"),
        "games": summary["games"],
        "sources": summary["sources"],
        "starter": BUNDLED[STARTER].name in summary["sources"],
        "one_table": BUNDLED[ONE_TABLE].name in summary["sources"],
        "selects_on_move": summary.get("selects_on_move") or filters_on_the_move(config),
        "warnings": [
            each.partition(". ")[0].rstrip(".")  # The rest is advice to whoever mined.
            for each in summary["warnings"]
            if _IS_OF_THE_ROWS.match(each)
        ],
        "models": models,
        "judge": config.judge and public_name(config.judge.model.name),
        "judged": any(step["name"] == "judge" for step in summary["funnel"]),
    }


@dataclass(frozen=True)
class Base:
    """An adapter's base model, as far as the Hub knows it."""

    name: str | None
    revision: str | None
    licence: dict[str, str]
    """`license`, and for one of its own also `license_name` and `license_link`."""


def _example_chat(trained_with: dict[str, Any]) -> list[dict[str, Any]]:
    """Round 1 of public goods, asked as the adapter was in training. Each text is a Python literal
    that cannot close its code block."""
    config, game = PromptConfig.build(from_record(trained_with)), load_game(TRAINING_GAME)
    prompt = render_prompt(
        config,
        game,
        game.labelling(),
        seat=0,
        round_number=1,
        history_length=2,
        recollection=Recollection({}),
    )
    return [
        turn
        | {
            "content": [
                repr(line).replace("`", r"\x60") for line in turn["content"].splitlines(True)
            ]
        }
        for turn in config.chat(prompt)
    ]


def _settings_of(stage: Manifest) -> Settings:
    kind = LearnConfig if stage.stage == "learn" else TrainConfig
    return kind.build(with_recorded_prompt(stage.config))


def model_card(repo_id: str, adapter: Path, base: Base, analysis: Run | None) -> str:
    """An adapter's README for the Hub: how to use it, what made it, and any findings."""
    manifest = Manifest.read(adapter)
    stages = lineage(manifest)
    summary: dict[str, Any] = dict(manifest.summary) if manifest else {}
    metadata = {
        "base_model": base.name,
        **base.licence,
        "library_name": "peft",
        "pipeline_tag": "text-generation",
        "tags": ["lora", "cooptune", "repeated-games"],
        # With this, an adapter fetched from the Hub is played as it was trained.
        "cooptune": {
            key: summary[key]
            for key in ("prompt", "games", "scripted_rows", "chat_template_kwargs")
            if summary.get(key)
        },
    }
    analysis = analysis and analysis.for_readers
    rules = further_rules(analysis.manifest.config) if analysis else ()
    return _front_matter(metadata) + render(
        "model-card.md",
        code=as_code,
        repo_id=repo_id,
        base=base,
        layers=trained_layers(adapter),
        own_tokenizer=any(path.name in VOCABULARY_FILES for path in tokenizer_files(adapter)),
        own_template=(adapter / "chat_template.jinja").is_file(),
        beside_vision=any(".language_model." in name for name in weight_names(adapter)),
        template_values=repr(summary.get("chat_template_kwargs") or {}).replace("`", ""),
        manifest=manifest,
        stages=[(each, _settings_of(each)) for each in stages],
        lora=peft_settings(adapter),
        goes_on_from_unknown=bool(stages) and "started_from" in stages[0].summary,
        mined=[_provenance(each.summary.get("mining")) for each in stages if each.stage == "train"],
        scripted_rows=summary.get("scripted_rows"),
        analysis=analysis,
        verdict=analysis and paragraphs(analysis, scorecards(analysis)),
        further_rules="".join(f"{each} " for each in rules),
        warnings=analysis and warnings(analysis),
        findings=analysis and findings_of(analysis, advises=False),
        sampling=analysis and sampling(analysis),
        example=_example_chat(summary.get("prompt") or {}),
        commands=repeating_commands(
            stages, base.name or "BASE_MODEL", analysis.manifest if analysis else None
        ),
    )


def dataset_card(
    repo_id: str,
    licence: str | None,
    manifest: Manifest | None,
    splits: list[str],
    scripted_rows: int,
) -> str:
    """An SFT set's README for the Hub: its splits, and where its rows came from."""
    files = [{"split": split, "path": f"{split}.jsonl"} for split in splits]
    metadata = {
        "license": licence,
        "task_categories": ["text-generation"],
        "tags": ["cooptune", "repeated-games"],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    data = _provenance(manifest.model_dump() if manifest else None)
    return _front_matter(metadata) + render(
        "dataset-card.md", code=as_code, repo_id=repo_id, data=data, scripted_rows=scripted_rows
    )
