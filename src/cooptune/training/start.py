"""The adapter that a run goes on from, and what the new one inherits from it."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import sha256
from cooptune._core.storage.folder import Manifest
from cooptune._core.storage.summaries import Summary
from cooptune.models.adapters import (
    ADAPTER_WEIGHTS,
    find_adapter,
    is_plain_lora,
    peft_settings,
    require_supported,
    tokenizer_files,
    training_record,
    with_base_revision,
    with_template_values,
)
from cooptune.models.config import ModelConfig
from cooptune.training.config import OptimiserConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """Where training begins: at an adapter, or with no `folder` at the base model."""

    folder: Path | None

    @classmethod
    def of(cls, config: OptimiserConfig, output: Path) -> "Start":
        if not config.from_adapter:
            return cls(None)
        require_supported(folder := find_adapter(config.from_adapter))
        if folder.resolve() == output.resolve():
            raise CooptuneError(f"{output} is the adapter to go on from. Write to another folder.")
        is_lora = peft_settings(folder)["peft_type"] == "LORA" and is_plain_lora(folder)
        if not is_lora or tokenizer_files(folder):
            raise CooptuneError(
                f"Training can go on only from a LoRA that leaves its base's weights and tokenizer "
                f"as they are, which {folder} is not. Merge it with `cooptune export`, and give "
                "the result as the model."
            )
        return cls(folder)

    @property
    def record(self) -> dict[str, Any]:
        """What is known of its training."""
        return training_record(self.folder) if self.folder else {}

    @property
    def inputs(self) -> dict[str, str]:
        weights = sha256(self.folder / ADAPTER_WEIGHTS) if self.folder else "none"
        return {"adapter to go on from": weights}

    def as_trained(self, model: ModelConfig, output: Path) -> ModelConfig:
        """The base with this adapter's revision and template values, unless the user chose some."""
        folders = [self.folder] if self.folder else []
        model = with_template_values(model, folders, log.warning)
        return with_base_revision(model, folders, output)

    def handed_down(self, games: list[str] | None, scripted_rows: int) -> Summary:
        """The new adapter's record. A game that either has met is no test of transfer."""
        summary: Summary = {"games": games, "scripted_rows": scripted_rows}
        if not self.folder:
            return summary
        record, manifest = self.record, Manifest.read(self.folder)
        return {
            "games": sorted({*(games or ()), *(record.get("games") or ())}) or games,
            "scripted_rows": scripted_rows + record.get("scripted_rows", 0),
            "started_from": manifest.model_dump(mode="json") if manifest else {},
        }
