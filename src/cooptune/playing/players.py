"""The models that a run needs: what identifies them, whether they fit, and starting them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from cooptune._core.own_code import code_digest, forget_loaded_files, function_name
from cooptune._core.storage.files import sha256
from cooptune.games.opponents import is_own_strategy
from cooptune.memory import check_memory, gate_digest
from cooptune.models.adapters import (
    ADAPTER_WEIGHTS,
    base_revision,
    peft_settings,
    settings_digest,
    tokenizer_files,
    training_record,
)
from cooptune.models.config import ModelConfig
from cooptune.models.hosts import Host, host_of
from cooptune.models.interface import Model
from cooptune.models.scheduler import Scheduler, Task
from cooptune.playing.arms import ADAPTER
from cooptune.playing.config import PlayConfig
from cooptune.playing.match import Match
from cooptune.playing.prompting import Prompter
from cooptune.playing.scripted import scripted_player

log = logging.getLogger(__name__)


class Players:
    """The models of a run. Seats and arms that name the same model share one copy of it."""

    def __init__(self, config: PlayConfig, served_from: Mapping[str, Path] | None = None) -> None:
        forget_loaded_files()
        self._served_from = served_from or {}
        self._config = config
        self._models: dict[Host, Model] = {}
        self.warnings: list[str] = []
        self.refused_settings: set[str] = set()
        self.follows_merely_attached_adapters = False
        """Whether it resumes a folder in which they were played so."""
        self.use(config)

    def use(self, config: PlayConfig) -> None:
        """Play the models that these settings name. Nothing is started yet."""
        self._config = config
        self._hosts: list[Host] = []
        self._adapters: dict[Host, list[str]] = {}
        arms = config.all_arms().values()
        wanted = [
            (arm.model or config.model, name) for arm in arms for name in (None, *arm.adapter)
        ]
        wanted += [(seat.model, seat.adapter) for seat in config.seats.values()]
        for model, adapter in wanted:
            adapters = self._adapters.setdefault(self._host(model), [])
            if adapter and adapter not in adapters:
                adapters.append(adapter)

    def _host(self, config: ModelConfig) -> Host:
        for host in self._hosts:
            if host.config == config and host.config.is_loaded == config.is_loaded:
                return host
        self._hosts.append(host_of(config))
        return self._hosts[-1]

    @property
    def revision(self) -> str | None:
        return self._host(self._config.model).revision

    def training_records(self) -> dict[str, dict[str, Any]]:
        """What is known of the training of each arm's adapter, where cooptune trained it."""
        records = {}
        for name, arm in self._config.all_arms().items():
            host = self._host(arm.model or self._config.model)
            for adapter in arm.adapter[:1]:
                folder = host.adapter_folder(adapter) or self._served_from.get(adapter)
                if folder and (record := training_record(folder)):
                    records[name] = record
        return records

    def adapter_folders(self, model: ModelConfig) -> list[Path]:
        """Those of the adapters that arms and seats play on this model."""
        host = self._host(model)
        names = self._adapters.get(host, [])
        found = (host.adapter_folder(name) or self._served_from.get(name) for name in names)
        return list(filter(None, found))

    def identity(self) -> dict[str, str]:
        config = self._config
        host = self._host(config.model)
        identity = {"back end": host.back_end, ADAPTER: "none"}
        for name, arm in config.all_arms().items():
            host = self._host(arm.model or config.model)
            if arm.model:
                identity[f"model of the arm {name}"] = f"{host.back_end} {host.revision or ''}"
            key = ADAPTER if name == ADAPTER else f"adapter of the arm {name}"
            identity[key] = " ".join(_identify(host, each) for each in arm.adapter) or "none"
            if folders := list(filter(None, map(host.adapter_folder, arm.adapter))):
                identity[f"configuration of the {key}"] = " ".join(map(settings_digest, folders))
        for number, seat in config.seats.items():
            host = self._host(seat.model)
            adapter = _identify(host, seat.adapter) if seat.adapter else "none"
            identity[f"model in seat {number}"] = f"{adapter} {host.back_end} {host.revision or ''}"
            if seat.adapter and (folder := host.adapter_folder(seat.adapter)):
                identity[f"configuration of the adapter in seat {number}"] = settings_digest(folder)
        return identity | _own_parts_identity(config)

    def check(self, matches: Sequence[Match]) -> None:
        longest = max(match.history_length for match in matches)
        widest = {
            (match.player_name(member), match.game.id, member): Prompter(match, member)
            for match in matches
            for member in match.model_members
            if match.history_length == longest
        }
        for view in widest.values():
            check_memory(view.match.memory(view.member))
        for match in {match.opponent: match for match in matches}.values():
            if match.is_scripted(last := match.members[-1]):
                scripted_player(match, last)
        for host in self._hosts:
            host.check(
                view.match.prompt_config(view.member).system + view.last_prompt()
                for view in widest.values()
            )

    @contextmanager
    def started(self, scheduler: Scheduler, first: Match) -> Iterator[None]:
        """Start every model, and try each adapter on a prompt of this match."""
        probe = Prompter(first, 0).sample_prompt() if any(self._adapters.values()) else ""
        with ExitStack() as stack:
            for host, adapters in self._adapters.items():
                self._models[host] = stack.enter_context(closing(host.start(adapters)))
                for adapter in adapters:
                    scheduler.start(self._check_adapter(host, adapter, probe))
            scheduler.run()
            try:
                yield
            finally:
                for model in self._models.values():
                    self.refused_settings |= model.refused_settings()

    def close(self) -> None:
        """Stop any servers that were started. They outlast `started`, since a start is slow."""
        with ExitStack() as stack:
            for host in self._hosts:
                stack.callback(host.close)

    def _check_adapter(self, host: Host, adapter: str, probe: str) -> Task[None]:
        arms = [name for name, arm in self._config.arms.items() if arm and adapter in arm.adapter]
        which = f" of the arm {arms[0]}" if arms else ""
        if folder := host.adapter_folder(adapter):
            trained_on = Path(peft_settings(folder).get("base_model_name_or_path") or "")
            if trained_on.name not in ("", Path(host.config.name).name):
                self.warn(
                    f"The adapter{which} was trained on another base model, {trained_on.name}."
                )
            revision = base_revision(folder, host.config.name)
            is_known = revision in (None, host.revision, host.config.revision)
            if not is_known and not host.config.is_loaded:
                self.warn(f"The adapter{which} was trained on another revision, {revision}.")
            if tokenizer_files(folder):
                log.info("The adapter%s is played with its own tokenizer files.", which)
            is_in_doubt = self.follows_merely_attached_adapters
            if is_in_doubt and host.plays_apart(self._models[host], adapter):
                self.warn(
                    f"The adapter{which} changes the base's weights or its prompts' tokens, which "
                    "the release that began this folder overlooked. The earlier decisions may be "
                    "wrong, so play it again in a new folder."
                )
        if not (yield from host.probe(self._models[host], adapter, probe)):
            self.warn(
                f"The adapter{which} leaves the model's output on a probe unchanged, so it may not "
                "be in use. Its results may be the base model's."
            )

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            log.warning(warning)
            self.warnings.append(warning)

    def model_for(self, match: Match, member: int) -> tuple[Model, str | None]:
        """A member's started model, and the name of its adapter."""
        config, seat = self._config, match.seat_of(member) + 1
        own, model = config.seats.get(seat), config.model_in(match.player_name(member), seat)
        adapter = own.adapter if own else match.arm_of(member).adapter_for(match.seed)
        return self._models[self._host(model)], adapter


def _own_parts_identity(config: PlayConfig) -> dict[str, str]:
    identity = {
        f"strategy {function_name(name)}": code_digest(name, "opponent")
        for name in filter(is_own_strategy, config.opponents)
    }
    if gates := list(filter(None, map(gate_digest, config.memories()))):
        identity["gate"] = " ".join(gates)
    if policies := config.own_policies():
        digests = (code_digest(name, "memory.policy") for name in policies)
        identity["memory policy"] = " ".join(sorted(digests))
    return identity


def _identify(host: Host, adapter: str) -> str:
    folder = host.adapter_folder(adapter)
    return sha256(folder / ADAPTER_WEIGHTS) if folder else adapter
