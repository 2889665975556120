"""Settings as they were given, filled in: seats and arms take from the run what they do not set."""

from collections.abc import Callable
from typing import Any

from cooptune._core.settings import memory_section, merge, model_section
from cooptune.playing.arms import ADAPTER
from cooptune.playing.mechanisms import SECTIONS

Values = dict[str, Any]


def filled_in(values: Values) -> Values:
    """The settings of a run, ready to validate. Whatever is malformed is left for that."""
    values = _with_further_adapters(merge(values, {}))  # Config objects inherit as dicts do.
    return _with_mechanisms(_with_memories(_with_models(_with_seat_prompts(values))))


def _each(section: Any, change: Callable[[Values], Any]) -> Any:
    """A mapping of sections, with each of them changed."""
    if not isinstance(section, dict):
        return section
    return {key: change(own) if isinstance(own, dict) else own for key, own in section.items()}


def _with_further_adapters(values: Values) -> Values:
    adapters = values.get("adapter")
    if not isinstance(adapters, list | tuple) or not isinstance(values.get("arms", {}), dict):
        return values
    first, *others = dict.fromkeys(adapters) or [None]
    arms = {f"{ADAPTER}-{n}": {"adapter": [each]} for n, each in enumerate(others, 2)}
    if taken := arms.keys() & values.get("arms", {}).keys():
        raise ValueError(f"a further adapter would be the arm {min(taken)}, so rename yours")
    return merge(values, {"adapter": first} | ({"arms": arms} if arms else {}))


def _with_seat_prompts(values: Values) -> Values:
    """`seats.N.prompt` is `seat_prompt.N`. By itself it leaves the seat to each arm's player."""
    if not isinstance(seats := values.get("seats"), dict):
        return values
    for number, seat in list(seats.items()):
        if isinstance(seat, dict) and "prompt" in seat:
            values = merge(values, {"seat_prompt": {number: seat.pop("prompt")}})
            if not seat:
                del seats[number]
    return values | {"seats": seats}


def _with_models(values: Values) -> Values:
    if not isinstance(shared := model_section(values.get("model")), dict):
        return values

    def with_own_model(section: Values) -> Values:
        # A revision belongs to one model.
        own = merge({"model": shared | {"revision": None}}, section)
        return own if section.get("model") else section

    def seat(own: Values) -> Values:
        return with_own_model(own) if "model" in own else own | {"model": shared}

    changes = {"seats": seat, "arms": with_own_model}
    return values | {key: _each(values[key], changes[key]) for key in changes.keys() & values}


def _with_memories(values: Values) -> Values:
    if not isinstance(shared := memory_section(values.get("memory")), dict):
        return values

    def inherited(own: Any) -> Any:
        if not isinstance(own := memory_section(own), dict):
            return own
        reads_notes = own.get("policy", "notes") == "notes"
        return merge({k: v for k, v in shared.items() if reads_notes or k != "notes"}, own)

    def seats(section: Values) -> Values:
        own = section.get("seat_memory", {})
        is_mapping = isinstance(own, dict)
        return {"seat_memory": {n: inherited(m) for n, m in own.items()} if is_mapping else own}

    def arm(own: Values) -> Values:
        return own | seats(own) | {"memory": inherited(own.get("memory"))}

    return values | seats(values) | {"arms": _each(values.get("arms", {}), arm)}


def _with_mechanisms(values: Values) -> Values:
    def arm(own: Values) -> Values:
        return merge(
            {name: values[name] for name in SECTIONS if name in own and name in values}, own
        )

    return values | {"arms": _each(values["arms"], arm)} if "arms" in values else values


def less(own: Values, shared: Values) -> Values:
    """The keys in which `own` differs from `shared`."""

    def is_shared(key: str) -> bool:
        # The types differ between a name and a loaded model of that name.
        return key in shared and type(own[key]) is type(shared[key]) and own[key] == shared[key]

    return {key: value for key, value in own.items() if not is_shared(key)}
