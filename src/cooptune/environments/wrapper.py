"""The base of every environment that adds a rule to another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cooptune.environments.base import Action, Environment, Observation, Rewards


class Wrapper(Environment):
    """An environment that plays as another does, until a method is overridden."""

    def __init__(self, inner: Environment) -> None:
        self.inner = inner
        self.id, self.players, self.measures = inner.id, inner.players, inner.measures
        self.first_round, self.takes_missing_moves = inner.first_round, inner.takes_missing_moves

    def reset(self, seed: int) -> None:
        self.inner.reset(seed)

    def acting(self) -> Sequence[int]:
        return self.inner.acting()

    def observe(self, seat: int) -> Observation:
        return self.inner.observe(seat)

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        return self.inner.step(actions)

    def measure(self) -> Mapping[str, float]:
        return self.inner.measure()

    def describe(self, seat: int, action: Action, rewards: Rewards) -> dict[str, Any]:
        return self.inner.describe(seat, action, rewards)

    def table_of(self, seat: int) -> Mapping[int, str]:
        return self.inner.table_of(seat)


def with_rule(observation: Observation, rule: str) -> Observation:
    """The observation, with one more sentence among its rules."""
    return replace(observation, rules=[*observation.rules, rule])
