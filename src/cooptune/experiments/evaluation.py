"""`eval`: play every arm, then report."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import read_json
from cooptune.analysis.eval_config import EvalConfig
from cooptune.experiments.more_seeds import stated_cost, with_looks
from cooptune.models.adapters import ADAPTER_CONFIG, served_name
from cooptune.models.interface import NotServed, Unreachable
from cooptune.playing.arms import ADAPTER, ArmConfig
from cooptune.playing.stage import play
from cooptune.reporting.config import ReportConfig
from cooptune.reporting.stage import report

log = logging.getLogger(__name__)


def evaluate(
    config: EvalConfig, output: Path, served_from: Mapping[str, Path] | None = None
) -> Path:
    """Play what `output` does not hold yet, write its report, and return that folder.

    `served_from` has the folders of adapters that a server holds, for their training records.
    """
    config, more = with_looks(config, output)
    log.info("%s", stated_cost(config))
    play(config, output, "eval", served_from, more)
    return processes.on_main(lambda: report([output], ReportConfig(export=False)))


def evaluate_trained(
    config: EvalConfig, trained: Mapping[str, Sequence[Path]], output: Path
) -> Path:
    """Evaluate with these newly trained adapters in their arms, after any that an arm has."""
    served = bool(config.model.base_url)
    arms = dict(config.arms)
    folders: dict[str, Path] = {}
    for name, adapters in trained.items():
        names = [served_name(folder) if served else str(folder) for folder in adapters]
        arm = config.all_arms().get(name, ArmConfig())
        arms[name] = arm.model_copy(update={"adapter": [*arm.adapter, *names]})
        folders |= dict(zip(names, adapters, strict=True))
    moved = {"adapter": None} if ADAPTER in trained else {}
    try:
        return evaluate(config.model_copy(update={"arms": arms, **moved}), output, folders)
    except (NotServed, Unreachable) as error:
        if not served or not folders:
            raise
        raise CooptuneError(f"{error}\n{_how_to_serve(config, folders)}") from None


def _how_to_serve(config: EvalConfig, adapters: Mapping[str, Path]) -> str:
    rank = max(read_json(folder / ADAPTER_CONFIG)["r"] for folder in adapters.values())
    folders = {name: str(folder.resolve()) for name, folder in adapters.items()}
    vllm = ["vllm", "serve", config.model.name, "--enable-lora", "--max-lora-rank"]
    vllm += [str(max(8, 1 << (rank - 1).bit_length())), "--lora-modules"]
    vllm += [f"{name}={folder}" for name, folder in folders.items()]
    llama = [
        ["python", "convert_lora_to_gguf.py", folder, "--outfile", f"{name}.gguf"]
        for name, folder in folders.items()
    ]
    llama.append(["llama-server", "--model", "BASE.gguf"])
    for name in folders:
        llama[-1] += ["--lora", f"{name}.gguf"]
    steps = "\n  ".join(map(shlex.join, llama))
    return (
        f"Training is finished. To evaluate, serve {', '.join(folders)} at "
        f"{', '.join(config.model.base_url)}, then run the same command again.\n"
        f"With vLLM:\n  {shlex.join(vllm)}\nWith llama.cpp:\n  {steps}"
    )
