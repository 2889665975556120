"""The systems that a model writes, by name."""

from collections.abc import Callable
from typing import Any

from cooptune.memory.config import SystemConfig
from cooptune.memory.retrieval import likeness
from cooptune.memory.systems.amem import AMem
from cooptune.memory.systems.interface import ResumableSystem
from cooptune.memory.systems.lightmem import LightMem
from cooptune.memory.systems.mem0 import Mem0
from cooptune.memory.systems.mem0_parts import import_mem0

_SYSTEMS: dict[str, Callable[[SystemConfig, Any], ResumableSystem]] = {
    "mem0": Mem0,
    "a-mem": AMem,
    "lightmem": LightMem,
}


def open_system(name: str, config: SystemConfig, state: Any = None) -> ResumableSystem:
    """A system, empty or as its `state` left it."""
    return _SYSTEMS[name](config, state)


def require_ready(name: str, config: SystemConfig) -> None:
    """If this is one of them, fetch what it needs now, so that it cannot fail after a paid call."""
    if name == "mem0":
        import_mem0()
    if name in _SYSTEMS:
        likeness("", [], config.encoder)
