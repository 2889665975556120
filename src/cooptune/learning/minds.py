"""A model's answers in one arena. However many matches meet a prompt, it is worked out once."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from random import Random
from typing import NamedTuple

from cooptune._core.seeds import derive_seed
from cooptune.environments.base import MESSAGE, Action, Observation, in_brackets
from cooptune.learning.config import LearnConfig
from cooptune.models.asking import Asker
from cooptune.models.interface import Reply, Request
from cooptune.models.scheduler import Task
from cooptune.playing.decision import get_action
from cooptune.prompts.scene import as_message

Policy = Callable[[Sequence[Request]], list[Reply]]
"""Answers a batch. For a request with `one_of`, it gives the probability of each of those."""

SAMPLES = 8
"""Where replies cannot be listed, matches share so many to each prompt."""
LONGEST_MESSAGE = 64


class Act(NamedTuple):
    """One answer to one prompt."""

    prompt: str
    action: Action
    """None if the reply had no move."""
    response: str | None
    """What to train on. None for a random move, where the model would have reasoned."""
    is_listed: bool = False
    """Every reply that the prompt allows could be listed, since it asks for a label alone."""


class _Once:
    """A `Model` that asks its policy once for each key."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._futures: dict[str, Future[Reply]] = {}
        self._waiting: list[Request] = []

    def submit(self, request: Request) -> Future[Reply]:
        if request.key not in self._futures:
            self._futures[request.key] = Future()
            self._waiting.append(request)
        return self._futures[request.key]

    def work(self) -> bool:
        if not (batch := self._waiting):
            return False
        self._waiting = []
        for request, reply in zip(batch, self._policy(batch), strict=True):
            self._futures[request.key].set_result(reply)
        return True

    def refused_settings(self) -> set[str]:
        return set()

    def close(self) -> None:
        pass


class Mind:
    """One set of weights, and all that it has answered in one arena."""

    def __init__(self, policy: Policy, config: LearnConfig, seed: int, temperature: float) -> None:
        self._model, self._config = _Once(policy), config
        self._like = Request("", [], seed, config.max_new_tokens, temperature)
        self._listed: dict[str, dict[Act, float]] = {}
        self._sampled: dict[tuple[str, int], Act] = {}

    def lists(self, observation: Observation) -> bool:
        """Whether it gives the chance of every reply here, and samples none."""
        return bool(observation.choices) and not self._config.prompt.reasoning

    def answer(self, prompt: str, observation: Observation, rng: Random) -> Act | Task[Act]:
        """One of its answers, or a task that works it out."""
        if not self.lists(observation):
            sample = rng.randrange(SAMPLES)
            return self._sampled.get((prompt, sample)) or self._sample(prompt, observation, sample)
        if chances := self._listed.get(prompt):
            return rng.choices(list(chances), list(chances.values()))[0]
        return self._list_and_draw(prompt, observation, rng)

    def _list_and_draw(self, prompt: str, observation: Observation, rng: Random) -> Task[Act]:
        chances = yield from self._list(prompt, observation)
        return rng.choices(list(chances), list(chances.values()))[0]

    def at_random(self, prompt: str, observation: Observation, rng: Random) -> Act:
        """Any of the choices, whatever the model thinks of it."""
        label = rng.choice(observation.choices)
        return _listed(prompt, label) if self.lists(observation) else Act(prompt, label, None)

    def work_out(self, prompt: str, observation: Observation) -> list[Task[object]]:
        """The tasks after which `answers` knows all that it would say to this prompt."""
        if self.lists(observation):
            return [self._list(prompt, observation)]
        return [self._sample(prompt, observation, sample) for sample in range(SAMPLES)]

    def answers(self, prompt: str) -> list[tuple[Act, float]]:
        """Each, with its chance."""
        if prompt in self._listed:
            return list(self._listed[prompt].items())
        return [(self._sampled[prompt, sample], 1 / SAMPLES) for sample in range(SAMPLES)]

    def _request(self, prompt: str, sample: int) -> Request:
        return replace(
            self._like,
            key=f"{sample}:{prompt}",
            messages=self._config.prompt.chat(prompt),
            seed=derive_seed(self._like.seed, prompt, sample),
        )

    def _list(self, prompt: str, observation: Observation) -> Task[dict[Act, float]]:
        acts = [_listed(prompt, label) for label in observation.choices]
        replies = tuple(str(act.response) for act in acts)
        reply = yield self._model, replace(self._request(prompt, 0), one_of=replies)
        chances = dict(zip(acts, reply.probabilities or (), strict=True))
        return self._listed.setdefault(prompt, chances)

    def _sample(self, prompt: str, observation: Observation, sample: int) -> Task[Act]:
        request = self._request(prompt, sample)
        ask = Asker(self._model, request)
        if observation.kind == MESSAGE:
            reply = yield from ask.send(replace(request, max_new_tokens=LONGEST_MESSAGE))
            act = Act(prompt, as_message(reply.text), reply.text)
        else:
            decision = yield from get_action(ask, request, observation)
            said = decision.reply.text if decision.reply else ""
            if decision.answer == "forced":
                said = f"{said}\n{in_brackets(decision.action)}".lstrip()
            act = Act(prompt, decision.action, said)
        return self._sampled.setdefault((prompt, sample), act)


def _listed(prompt: str, label: str) -> Act:
    return Act(prompt, label, f"[{label}]", is_listed=True)
