"""What controls take from the manifest of the adapter that they are compared with.

The adapter may be anyone's. So its manifest never chooses a host, a key's variable, the
fields of a call, a template file or code to run.
"""

import logging
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.settings import model_section
from cooptune._core.storage.folder import Manifest
from cooptune.mining.config import SCORERS
from cooptune.models.config import ModelConfig
from cooptune.models.hosts import host_of
from cooptune.prompts.config import from_record

log = logging.getLogger(__name__)

_OF_A_MODEL = ("name", "revision", "device", "dtype", "load_in_4bit", "chat_template_kwargs")


def record_of(adapter: str, model: ModelConfig) -> Manifest | None:
    """The manifest of a given adapter, if it says how the adapter was mined and trained."""
    folder = host_of(model).adapter_folder(adapter)
    manifest = Manifest.read(folder) if folder else None
    if manifest and manifest.summary.get("mining"):
        return manifest
    log.warning(
        "The adapter has no record of its mining and training, so the other arms may not be its "
        "equals. Give its settings under traces, mine and train."
    )
    return None


def inherited_training(given: Manifest, base: str) -> dict[str, Any]:
    """The training settings of a given adapter. `base` names the model that the study trains."""
    model = _without_host(given.config["model"])
    revision = given.model_revision or model.get("revision") or ""
    is_on_hub = model["name"] == base and not revision.startswith("local-")
    model["revision"] = revision if revision and is_on_hub else None
    if given.config.get("from_adapter"):
        log.warning("The adapter went on from another. Give that one as train.from_adapter.")
    return given.config | {"model": model, "report_to": [], "from_adapter": None}


def inherited_mining(given: Manifest, chosen: dict[str, Any]) -> dict[str, Any]:
    """The mining settings of a given adapter. The user's own, `chosen`, will be laid over them."""
    config = dict((given.summary["mining"] or {})["config"])
    config |= {"prompt": from_record(config.get("prompt", {})), "budget": {}}
    config |= {"requests": [], "join": None}
    if config.get("scorer", "lexicon") not in SCORERS and "scorer" not in chosen:
        raise CooptuneError(
            "The adapter's traces were mined with its author's own scorer, and a manifest may not "
            "choose code to run. Give that scorer with --set mine.scorer=FILE.py:FUNCTION."
        )
    if not (judge := config.get("judge")):
        return config
    own = chosen.get("judge", {})
    says_where = own is None or "base_url" in model_section(own.get("model", {}))
    if model_section(judge["model"]).get("base_url") and not says_where:
        raise CooptuneError(
            "The adapter's traces were judged on a server, and a manifest may not choose where "
            "your traces and key are sent. Name one with --set mine.judge.model.base_url=URL, "
            "and any extra_body that it had. With mine.judge.reuse=FOLDER, the verdicts in the "
            "mined folder are not asked for again."
        )
    return config | {"judge": judge | {"model": _without_host(judge["model"]), "reuse": []}}


def _without_host(model: Any) -> dict[str, Any]:
    return {key: value for key, value in model_section(model).items() if key in _OF_A_MODEL}
