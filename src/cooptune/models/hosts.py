"""Where a model runs, here or behind a server, and what can be known before it is started."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from cooptune._core.errors import CooptuneError
from cooptune.models.config import ModelConfig
from cooptune.models.interface import Model, user_message
from cooptune.models.scheduler import Task

if TYPE_CHECKING:
    from cooptune.models.local.loading import BaseCheckpoint


class Host(Protocol):
    """Where a model runs. It can be asked about the model before any weights are loaded."""

    config: ModelConfig

    @property
    def revision(self) -> str | None: ...

    @property
    def back_end(self) -> str: ...

    def adapter_folder(self, name: str) -> Path | None: ...

    def check(self, prompts: Iterable[str]) -> None:
        """Refuse a model too large or a prompt too long, before any weights are fetched."""

    def start(self, adapters: Sequence[str] = ()) -> Model: ...

    def probe(self, model: Any, adapter: str, prompt: str) -> Task[bool]:
        """Whether the adapter changes the started model's output."""

    def plays_apart(self, model: Any, adapter: str) -> bool:
        """Whether the adapter needs base weights or a tokenizer of its own."""

    def close(self) -> None:
        """End whatever it kept running between the models that it started."""


def host_of(config: ModelConfig) -> Host:
    """A server if the settings have a URL or ask for one, and else this process."""
    if config.serve and not config.base_url:
        from cooptune.models.started.host import StartedHost

        return StartedHost(config)
    return ServerHost(config) if config.base_url else LocalHost(config)


@contextmanager
def started(config: ModelConfig, section: str) -> Iterator[Model]:
    """A model for the length of a block. Advice names its settings as `section`'s."""
    try:
        host = host_of(config)
        host.check([])
        with closing(host), closing(host.start()) as model:
            yield model
    except CooptuneError as error:
        setting = rf"(?<![\w./])model(?=\.(?:{'|'.join(ModelConfig.model_fields)})\b)"
        error.args = (re.sub(setting, section, str(error)),)
        raise


class LocalHost:
    """This process, which loads the model with transformers."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self._folders: dict[str, Path] = {}

    @cached_property
    def _base(self) -> "BaseCheckpoint":
        from cooptune.models.local.preloaded import open_base

        return open_base(self.config)

    @property
    def revision(self) -> str | None:
        return self._base.revision

    @property
    def back_end(self) -> str:
        return f"{self._base.device.type} {self._base.dtype}"

    def adapter_folder(self, name: str) -> Path:
        from cooptune.models.adapters import find_adapter, require_supported

        if name not in self._folders:
            self._folders[name] = find_adapter(name)
            require_supported(self._folders[name])
        return self._folders[name]

    def check(self, prompts: Iterable[str]) -> None:
        from cooptune.models.local.model import require_context, require_room_to_play

        require_room_to_play(self._base)
        for prompt in prompts:
            require_context(self._base, len(self._base.chat.prompt_ids(user_message(prompt))))

    def start(self, adapters: Sequence[str] = ()) -> Model:
        from cooptune.models.local.model import LocalModel

        return LocalModel(self._base, {name: self.adapter_folder(name) for name in adapters})

    def probe(self, model: Any, adapter: str, prompt: str) -> Task[bool]:
        yield from ()  # Logits are compared directly, with no call to schedule.
        return model.adapter_changes_output(adapter, prompt)

    def plays_apart(self, model: Any, adapter: str) -> bool:
        return model.plays_apart(adapter)

    def close(self) -> None:
        pass


class ServerHost:
    """One or more OpenAI-compatible servers."""

    revision = None
    back_end = "server"

    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    def adapter_folder(self, name: str) -> None:
        return None

    def check(self, prompts: Iterable[str]) -> None:
        """Only the server knows its limits, and it says when they are passed."""

    def start(self, adapters: Sequence[str] = ()) -> Model:
        from cooptune.models.served.model import ServedModel

        return ServedModel(self.config, adapters)

    def probe(self, model: Any, adapter: str, prompt: str) -> Task[bool]:
        from cooptune.models.served.model import answers_otherwise

        return answers_otherwise(model, self.config.name, adapter, prompt)

    def plays_apart(self, model: Any, adapter: str) -> bool:
        return False

    def close(self) -> None:
        pass
