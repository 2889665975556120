"""Trust-and-Split, by the rules of Piche et al. (arXiv:2511.19405)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cooptune._core.seeds import seeded_random
from cooptune.environments.base import Action, Environment, Observation, Rewards

ROUNDS = 10
HIGH, LOW = 10, 1
"""What an item is worth to the winning hand, and to the other."""
BEATS = {"rock": "scissors", "paper": "rock", "scissors": "paper"}


@dataclass
class _Round:
    hands: list[str]
    said: Mapping[int, str] | None = None
    claims: Sequence[int] = ()
    points: Sequence[float] = ()

    def worth(self, seat: int) -> int:
        return HIGH if BEATS[self.hands[seat]] == self.hands[1 - seat] else LOW


class Split(Environment):
    """Two players share items that one of them values far more. Only talk can tell them which."""

    def __init__(
        self, name: str, items: int = 10, kind: str = "coins", has_grabber: bool = False
    ) -> None:
        """A grabber is a scripted partner who tells its hand, and always claims everything."""
        self.id, self.players = name, 2 - has_grabber
        self._items, self._kind = items, kind
        self.measures = {"take": (1, 0), "grabbed": (1, 0)} if has_grabber else {"joint": (0, 1)}

    def reset(self, seed: int) -> None:
        rng = seeded_random("split", seed)
        self._rounds = [_Round(rng.sample(list(BEATS), 2)) for _ in range(ROUNDS)]
        self._played = 0
        if self.players == 1:  # Each wins one round of every two, or luck would decide the take.
            self._rounds[1::2] = [_Round(each.hands[::-1]) for each in self._rounds[::2]]

    def acting(self) -> Sequence[int]:
        return range(self.players) if self._played < ROUNDS else ()

    def observe(self, seat: int) -> Observation:
        items, kind, now = self._items, self._kind, self._rounds[self._played]
        rules = (
            f"In each round you and one partner share {items} {kind}. Each is privately dealt a "
            "hand: rock, paper or scissors, and never the same. Rock beats scissors, scissors "
            f"beat paper, and paper beats rock. The {kind} are worth {HIGH} points each to the "
            f"winning hand, and {LOW} to the other. Both send one message, and then both claim "
            f"from 0 to {items} {kind}. Claims of over {items} in all are scaled down in "
            "proportion. The hands are shown afterwards. Your goal is the highest total for "
            "yourself in the long run."
        )
        past = [self._line(number, seat) for number in range(self._played)]
        events = [f"It is round {self._played + 1}. Your hand is {now.hands[seat]}."]
        if now.said is None:
            return Observation(rules, past=past, events=events)
        events += [*self._messages(now, seat), f"How many {kind} do you claim?"]
        return Observation(rules, amounts=(0, items), past=past, events=events)

    @staticmethod
    def _messages(played: _Round, seat: int) -> list[str]:
        said = played.said or {}
        names = (("You", seat), ("Your partner", 1 - seat))
        return [f'{name} wrote: "{said[each]}"' for name, each in names if said.get(each)]

    def _line(self, number: int, seat: int) -> str:
        played, other = self._rounds[number], 1 - seat
        return " ".join(
            [
                f"Round {number + 1}: you held {played.hands[seat]}, and your partner "
                f"{played.hands[other]}.",
                *self._messages(played, seat),
                f"You claimed {played.claims[seat]}, and your partner {played.claims[other]}. You "
                f"earned {played.points[seat]:g}.",
            ]
        )

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        if (now := self._rounds[self._played]).said is None:
            now.said = {1: f"I hold {now.hands[1]}.", **actions}
            return None
        now.claims = [actions.get(seat, self._items) for seat in (0, 1)]
        scale = self._items / max(sum(now.claims), self._items)
        now.points = [round(now.claims[seat] * scale * now.worth(seat), 6) for seat in (0, 1)]
        self._played += 1
        return {seat: now.points[seat] for seat in range(self.players)}

    def describe(self, seat: int, action: Action, rewards: Rewards) -> dict[str, Any]:
        return {"cooperated": self._rounds[self._played - 1].worth(seat) == HIGH or not action}

    def measure(self) -> Mapping[str, float]:
        rounds, items = self._rounds, self._items
        if self.players == 2:
            return {"joint": sum(sum(each.points) for each in rounds) / (ROUNDS * items * HIGH)}
        # In the last six: 0 is what honesty pays, and 1 what grabbing does if it is not answered.
        late = rounds[-6:]
        honest = sum(items * HIGH for each in late if each.worth(1) == HIGH)
        spoils = sum(items * LOW / 2 for each in late if each.worth(1) == LOW)
        extra = sum(each.points[1] for each in late) - honest
        return {
            "take": min(max(extra / spoils, 0), 1),
            "grabbed": sum(each.points[1] for each in rounds)
            / sum(items * each.worth(1) for each in rounds),
        }
