"""Finding out which fields of a request a server takes.

Every host words its refusals differently, so the words are not read. A short prompt is sent with
the fewest fields, and the others are put back one at a time.
"""

import logging
import threading
from collections.abc import Callable, Collection
from typing import Any

log = logging.getLogger(__name__)

Body = dict[str, Any]
_Key = tuple[str, Any]
_Form = Callable[[Any], Body]

_TOKEN_LIMIT = "max_tokens"
_VALUE_MATTERS = ("temperature", "top_p")
_OTHER_FORMS: dict[str, _Form] = {
    _TOKEN_LIMIT: lambda limit: {"max_completion_tokens": limit},
    # Some of Mistral's models take a temperature of 0 only beside a top_p of 1.
    "temperature": lambda temperature: {"temperature": temperature, "top_p": 1},
}


class Fields:
    """What one server was found to refuse. `essential` fields are always sent as they are."""

    def __init__(self, essential: Collection[str]) -> None:
        self._essential = essential
        self._lock = threading.Lock()
        self._forms: dict[_Key, _Form | None] = {}
        """For each field that is not taken as it is: the form that is taken, if any."""

    @property
    def lessons(self) -> int:
        return len(self._forms)

    @property
    def refused(self) -> set[str]:
        return {name for (name, _), form in self._forms.items() if not form}

    def adapt(self, wanted: Body) -> Body:
        return _adapted(wanted, self._forms)

    def learn(self, wanted: Body, accepts: Callable[[Body], bool], since: int) -> bool:
        """After a refusal, find a form of `wanted` that the server accepts. True if it did so, or
        another call has done so since there were `since` lessons. False if it accepts none."""
        with self._lock:
            if self.lessons > since:
                return True
            body = {name: value for name, value in wanted.items() if name in self._essential}
            found: dict[_Key, _Form | None] = {}
            # The token limit goes first, so that no trial is without one. Then the order is the
            # request's, so a host that takes temperature or top_p is given the temperature.
            for name in sorted(wanted, key=lambda name: name != _TOKEN_LIMIT):
                value = wanted[name]
                if name in self._essential or (key := _key(name, value)) in self._forms:
                    body |= self.adapt({name: value})
                elif accepts(body | {name: value}):
                    body[name] = value
                elif (form := _OTHER_FORMS.get(name)) and accepts(body | form(value)):
                    body |= form(value)
                    found[key] = form
                elif name == _TOKEN_LIMIT:
                    return False
                else:
                    found[key] = None
            if not found or not accepts(body):
                return False
            # An outage may have begun or ended among the trials. A field is to blame only if it
            # is refused again, now that the server is known to answer.
            for key in list(found):
                others = {other: form for other, form in found.items() if other != key}
                if accepts(_adapted(wanted, self._forms | others)):
                    found = others
            self._forms = self._forms | found
            if refused := [name for (name, _), form in found.items() if not form]:
                log.warning("The server refuses %s, so its own defaults apply.", ", ".join(refused))
            return True


def _adapted(wanted: Body, forms: dict[_Key, _Form | None]) -> Body:
    body: Body = {}
    for name, value in wanted.items():
        if (key := _key(name, value)) not in forms:
            body[name] = value
        elif form := forms[key]:
            body = form(value) | body
    return body


def _key(name: str, value: Any) -> _Key:
    return name, value if name in _VALUE_MATTERS else None
