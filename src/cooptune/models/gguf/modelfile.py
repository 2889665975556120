"""A Modelfile for Ollama, whose templates are in Go's language and not in Jinja."""

import json
import re
from collections.abc import Mapping

from cooptune._core.errors import CooptuneError
from cooptune.models.gguf.vocabulary import begins_with_bos
from cooptune.models.local.chat import ChatFormat

_HOLE = "\ue000"
"""Stands for a turn's text. No template holds it."""


def modelfile(files: Mapping[str, str], chat: ChatFormat) -> str:
    """`files` has the name of each GGUF file, by its instruction: `FROM` or `ADAPTER`."""
    lines = [f"{instruction} ./{name}" for instruction, name in files.items()]
    lines.append(f'TEMPLATE """{_go_template(chat)}"""')
    return "\n".join(lines) + "\n"


def _go_template(chat: ChatFormat) -> str:
    """Put together from what the model's own template writes around each turn."""

    def around(*roles: str) -> list[str]:
        text = chat.render([{"role": role, "content": _HOLE} for role in roles], True)
        if begins_with_bos(chat):
            text = text.removeprefix(chat.tokenizer.bos_token)
        return [f"{{{{ {_in_go(part)} }}}}" for part in text.split(_HOLE)]

    opening, asking = around("user")
    _, before_reply, after_reply, _ = around("user", "assistant", "user")
    try:
        with_system = "{{ .System }}".join(around("system", "user")[:-1])
    except CooptuneError:  # It has no such turn.
        with_system = opening + '{{ .System }}{{ "\\n\\n" }}'
    return (
        f"{{{{ if .System }}}}{with_system}{{{{ else }}}}{opening}{{{{ end }}}}"
        '{{ range .Messages }}{{ if eq .Role "user" }}{{ .Content }}'
        f'{{{{ else if eq .Role "assistant" }}}}{before_reply}{{{{ .Content }}}}{after_reply}'
        f"{{{{ end }}}}{{{{ end }}}}{asking}"
    )


def _in_go(text: str) -> str:
    """A string literal with no quote inside, which could end the Modelfile's own."""
    literal = json.dumps(text, ensure_ascii=False)
    return re.sub(r"\\(.)", lambda pair: r"\x22" if pair[1] == '"' else pair[0], literal)
