"""The model in training as a player, with its present LoRA weights or with earlier ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from cooptune.learning.minds import Policy
from cooptune.models.config import ModelConfig
from cooptune.models.interface import Reply, Request
from cooptune.models.local.chat import shared_length
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.models.local.model import LocalModel, require_context
from cooptune.models.local.preloaded import PreloadedBase, with_lora_as_its_own
from cooptune.training.batches import Batch
from cooptune.training.encoding import Example

WEIGHTS = "weights.safetensors"


class LivePolicy:
    """A PEFT model that plays between its steps."""

    def __init__(
        self,
        base: BaseCheckpoint,
        model: Any,
        batches: Callable[[Sequence[Example]], Iterator[Batch]],
    ) -> None:
        """`batches` cuts examples into forward passes, in their order."""
        self._base, self._model, self._batches = base, model, batches
        self._lora = {name: each for name, each in model.named_parameters() if each.requires_grad}

    def __call__(self, requests: Sequence[Request]) -> list[Reply]:
        listed = iter(self._weigh([request for request in requests if request.one_of]))
        sampled = iter(self._sample([request for request in requests if not request.one_of]))
        return [next(listed if request.one_of else sampled) for request in requests]

    def save(self, folder: Path) -> None:
        """Keep its present weights, for `as_saved` and `load`."""
        folder.mkdir(parents=True, exist_ok=True)
        save_file({name: each.detach() for name, each in self._lora.items()}, folder / WEIGHTS)

    def load(self, folder: Path) -> None:
        self._take(load_file(folder / WEIGHTS))

    def as_saved(self, folder: Path) -> Policy:
        return partial(self._answer_as_saved, folder)

    def _answer_as_saved(self, folder: Path, requests: Sequence[Request]) -> list[Reply]:
        with self._for_a_while():
            self.load(folder)
            return self(requests)

    @contextmanager
    def _for_a_while(self) -> Iterator[None]:
        present = {name: each.detach().clone() for name, each in self._lora.items()}
        try:
            yield
        finally:
            self._take(present)

    def _take(self, weights: dict[str, torch.Tensor]) -> None:
        for name, each in self._lora.items():
            each.data.copy_(weights[name])

    def _weigh(self, requests: Sequence[Request]) -> list[Reply]:
        """The chance of each allowed reply, from one pass that reads each prefix once."""
        if not requests:
            return []
        options = [self._options(request) for request in requests]
        self._model.eval()
        with torch.no_grad():
            batches = self._batches([example for own in options for example in own])
            scores = torch.cat([batch.log_probabilities(self._model) for batch in batches])
        self._model.train()
        return [
            Reply("", probabilities=(own / request.temperature).softmax(0).tolist())
            for request, own in zip(requests, scores.split(list(map(len, options))), strict=True)
        ]

    def _options(self, request: Request) -> list[Example]:
        """Only the tokens in which the replies differ are scored."""
        chat = self._base.chat
        replies = [chat.completion_ids(request.messages, reply) for reply in request.one_of]
        lead = min(shared_length(replies[0], reply) for reply in replies)
        prompt = chat.prompt_ids(request.messages) + replies[0][:lead]
        require_context(self._base, len(prompt))
        end = next(n for n in count(lead + 1) if len({(*r[:n],) for r in replies}) == len(replies))
        return [Example(prompt, reply[lead:end], 1.0) for reply in replies]

    def _sample(self, requests: Sequence[Request]) -> list[Reply]:
        futures = [self._writer.submit(request) for request in requests]
        while futures and self._writer.work():
            pass
        return [future.result() for future in futures]

    @cached_property
    def _writer(self) -> LocalModel:
        """It has layers of its own, and the very same weights."""
        settings = self._base.config.model_dump(
            include={"fast", "batch_size", "chat_template_kwargs"}
        )
        name = (with_lora_as_its_own(self._model), self._base.chat.tokenizer)
        return LocalModel(PreloadedBase(ModelConfig.of(name=name, **settings)))
