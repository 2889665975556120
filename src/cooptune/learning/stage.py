"""`learn`: from a model, or an adapter, to an adapter that has improved by playing."""

import gc
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.seeds import derive_seed
from cooptune._core.storage.folder import Manifest, exclusive
from cooptune.games.game import TRAINING_GAME
from cooptune.learning.arenas import Draws, given_games
from cooptune.learning.config import PASS_TOKENS, LearnConfig
from cooptune.learning.scores import best_of, standing
from cooptune.prompts.config import PromptConfig, from_record
from cooptune.training.curves import Check
from cooptune.training.running import (
    CHECKPOINTS,
    begin,
    checkpoint_to_resume,
    copy_adapter,
    finish,
    naming_a_full_disk,
    run_trainer,
)
from cooptune.training.stage import check_machine
from cooptune.training.start import Start

if TYPE_CHECKING:
    from cooptune.models.local.loading import BaseCheckpoint

log = logging.getLogger(__name__)

LAST = "last"
"""A folder with the last step's adapter, where that is not the one kept."""


def with_start_prompt(config: LearnConfig, start: Start) -> LearnConfig:
    """An adapter goes on with the prompt that it was trained on, unless the user says otherwise."""
    trained = from_record(start.record.get("prompt") or {})
    chosen = config.prompt.model_dump(exclude_unset=True)
    return config.model_copy(update={"prompt": PromptConfig.build(trained | chosen)})


def learn(config: LearnConfig, output: Path) -> Path:
    """Learn, resuming from any checkpoint in `output`, and return that folder."""
    if processes.shard_weights():
        raise CooptuneError(
            "Each process plays with the whole model, so FSDP cannot be used. Launch with "
            "configs/accelerate/ddp.yaml."
        )
    start, games = Start.of(config, output), given_games(config)
    config = with_start_prompt(config, start)
    base = check_machine(config, output, PASS_TOKENS)
    manifest = Manifest(
        stage="learn",
        config=config.model_dump(mode="json"),
        inputs=start.inputs | {f"game {game.id}": game.digest for game in games},
        model_revision=base.revision,
    )
    with exclusive(output):
        if begin(output, manifest, config):
            return output
        manifest.summary = {
            "prompt": config.prompt.model_dump(),
            "base_quantised": base.is_quantised,
            "chat_template_kwargs": base.config.chat_template_kwargs,
        }
        # Public goods choose the checkpoint, whatever else is played.
        met = sorted({TRAINING_GAME, *(game.id for game in games)})
        manifest.summary |= start.handed_down(met, scripted_rows=0)
        with naming_a_full_disk(output):
            _fit(base, Draws(config, games, derive_seed("learn", config.seed)), output, manifest)
    gc.collect()  # The trainer is in a reference cycle, and the next stage needs its memory.
    return output


def _fit(base: "BaseCheckpoint", draws: Draws, output: Path, manifest: Manifest) -> None:
    from cooptune.learning.trainer import PlayingTrainer

    resumed = checkpoint_to_resume(output)
    trainer = PlayingTrainer(base, draws, output, resumed)
    run_trainer(
        trainer,
        resumed,
        "Set activation_checkpointing=true, and run the same command to resume; or, in a new "
        "folder, lower max_new_tokens or set model.load_in_4bit=true.",
    )
    first, best, final = trainer.checks[0], best_of(trainer.checks), output / CHECKPOINTS / "final"
    trainer.save_model(str(final))
    if best is not trainer.checks[-1]:
        processes.on_main(lambda: copy_adapter(final, output / LAST))
        trainer.policy.load(trainer.saved_at(best))
        trainer.save_model(str(final))
    warnings = []
    if not any(entry.get("loss") for entry in trainer.state.log_history):
        warnings.append(
            "No reply did better than another, so nothing was learnt. See with `cooptune play` "
            "whether the model can state a move in these games."
        )
    elif best is first:
        warnings.append(
            "No step did better on the held-out games, so this is the adapter that the run began "
            "with. Try more steps, or another learning_rate."
        )
    manifest.summary |= {"first_check": dict(first), "kept_check": dict(best), "warnings": warnings}
    processes.on_main(lambda: finish(output, manifest, trainer.state.log_history, final))
    log.info("On held-out games, at the start: %s.", _in_words(first))
    log.info("Kept the adapter of step %d: %s.", best["step"], _in_words(best))
    for warning in warnings:
        log.warning(warning)


def _in_words(check: Check) -> str:
    scores = {**check["scores"], "payoff less take": standing(check)}
    return ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
