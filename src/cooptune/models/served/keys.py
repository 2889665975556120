"""Which key a server is sent. A key goes only to the host that it is for."""

import os
from urllib.parse import urlsplit

from cooptune._core.errors import CooptuneError
from cooptune.models.config import ModelConfig

_OPENAI = "api.openai.com"
_VARIABLES = {
    _OPENAI: "OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "api.mistral.ai": "MISTRAL_API_KEY",
    "api.x.ai": "XAI_API_KEY",
    "api.deepseek.com": "DEEPSEEK_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
}
"""Azure is not among them, since anyone can have a host under its name."""
_OPENAI_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


def _known_host(url: str) -> str | None:
    parts = urlsplit(url)
    name = parts.hostname or ""
    hosts = (host for host in _VARIABLES if name == host or name.endswith(f".{host}"))
    return next(hosts, None) if parts.scheme == "https" else None


def key_variable(config: ModelConfig, url: str) -> str | None:
    """The environment variable that holds this server's key, if it has one."""
    return config.api_key_env or _VARIABLES.get(_known_host(url) or "")


def key_for(config: ModelConfig, url: str) -> str:
    """This server's key. Empty if it has none."""
    variable = key_variable(config, url)
    key = os.environ.get(variable, "").strip() if variable else ""
    if not (key.isascii() and key.isprintable()):
        raise CooptuneError(f"{variable} holds characters that no key has. Reset it.")
    return key


def headers_for(config: ModelConfig, url: str) -> dict[str, str]:
    """The headers that say who is calling."""
    account = _OPENAI_ACCOUNT if _known_host(url) == _OPENAI else {}
    headers = {name: value for name, variable in account.items() if (value := os.getenv(variable))}
    return headers | {"Authorization": f"Bearer {key_for(config, url) or 'none'}"}
