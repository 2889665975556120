"""Every policy by its name, and running one."""

import json
from collections.abc import Generator
from dataclasses import replace

from cooptune._core.errors import CooptuneError
from cooptune._core.own_code import load_function
from cooptune._core.upgrades.records import layered_memory_state
from cooptune.memory.calibration.gate import load_gate
from cooptune.memory.config import SYSTEMS, MemoryConfig
from cooptune.memory.notes.policy import with_notes
from cooptune.memory.policies import forgetting, window
from cooptune.memory.policies.calibrated import blocks, calibrated_over
from cooptune.memory.policies.stored import block_size, stored
from cooptune.memory.policy import Past, Policy
from cooptune.memory.systems.registry import require_ready
from cooptune.models.scheduler import Task
from cooptune.prompts.recollection import Recollection

MEM0_PROMPT_TOKENS = 8000

_FREE = {
    "window": window.window,
    "ideal": window.ideal,
    "polar": window.polar,
    "summary": forgetting.summary,
    "blocks": blocks,
    "decay": forgetting.decay,
    "retrieval": forgetting.retrieval,
}
_POLICIES: dict[str, Policy] = {
    **_FREE,
    "model-summary": forgetting.model_summary,
    "notes": lambda past, config: with_notes(_FREE[config.notes.over], past, config),
    **dict.fromkeys(SYSTEMS, stored),
}


def find_policy(name: str) -> Policy:
    """A bundled policy, or the user's own."""
    return _POLICIES.get(name) or load_function(name, "memory.policy", ("past", "config"))


def gate_digest(config: MemoryConfig) -> str | None:
    """A hash of the gate that these settings use, if they use one."""
    return load_gate(config.gate or "").digest if config.calibration == "memgate" else None


def check_memory(config: MemoryConfig) -> None:
    """Refuse now a policy whose code, package, encoder or gate cannot be had."""
    find_policy(config.policy_name)
    require_ready(config.policy_name, config.system)
    gate_digest(config)


def recall(past: Past, config: MemoryConfig) -> Task[Recollection]:
    """Run a seat's policy, and check what it returns."""
    is_layered = config.calibration != "none"
    if is_layered:
        past = replace(past, state=layered_memory_state(past.state))
    own = replace(past, state=past.state["policy"]) if is_layered else past
    found = find_policy(config.policy_name)(own, config)
    if isinstance(found, Generator):
        found = yield from found
    if not isinstance(found, Recollection):
        raise CooptuneError(f"The policy {config.policy} must return a Recollection.")
    if is_layered:
        found = yield from calibrated_over(found, past, config)
    try:
        # Through JSON now, so that it is just what a resumed run would read.
        return replace(found, state=json.loads(json.dumps(dict(found.state), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise CooptuneError(f"The state of {config.policy} must be JSON: {error}.") from None


def preview(past: Past, config: MemoryConfig) -> Recollection:
    """A recollection of about the real one's size, with no call, download or store."""
    name = config.notes.over if config.policy == "notes" else config.policy_name
    if name in ("blocks", "model-summary", "mem0", "lightmem"):
        name = "summary"
    by_words = config.retrieval.model_copy(update={"encoder": None})
    return _FREE.get(name, window.window)(past, config.model_copy(update={"retrieval": by_words}))


def own_calls(config: MemoryConfig, length: int, opening: int, rounds: int) -> tuple[float, float]:
    """The calls that a policy adds to a mean decision, if each is answered well at once, and the
    tokens that they read beyond a move's prompt."""
    stages, notes = config.memadapter, config.notes
    lessons = 1 / notes.lessons_every if notes.lessons_every else 0
    written = max(0, min(opening, length) + rounds - 1 - config.recent) * (length > config.recent)
    blocks = written // block_size(config, length) / rounds
    calls = {
        **dict.fromkeys(("mem0", "lightmem"), blocks),
        "a-mem": 2 * blocks,
        "model-summary": 1 / config.block,
        "notes": lessons + (not notes.always_load),
        "self-recheck": 1,
        "dynamic-partition": 1,
        "memadapter": stages.induction + stages.reflection,
    }
    further_tokens = blocks * MEM0_PROMPT_TOKENS * (config.policy == "mem0")
    return calls.get(config.policy_name, 0) + calls.get(config.calibration, 0), further_tokens
