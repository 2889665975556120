"""Mediation and contracts, as in CoopEval: wrappers under which a table's players agree on terms.

Before the first move, each proposes terms and says which of the proposals it approves of. The one
with most approvals stands for the match. In every round, each then decides whether to commit to it.
"""

from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cooptune._core.seeds import seeded_random
from cooptune.environments.base import Action, Environment, Observation, Rewards
from cooptune.environments.table import TableGame
from cooptune.environments.wrapper import Wrapper, with_rule
from cooptune.games.labels import Labelling
from cooptune.games.stakes import payoff_range

Terms = tuple[Any, ...]
PROPOSAL, VOTE, COMMITMENT = "proposal", "vote", "commitment"


class _Agreement(Wrapper):
    """A missing answer proposes nothing, approves of nothing and commits to nothing."""

    noun: str
    rule: str
    commitment: str
    """The question that is put in every round."""

    def __init__(self, inner: Environment, table: TableGame) -> None:
        """`table` is the game inside `inner`."""
        super().__init__(inner)
        self._table = table
        # These labels swap with the moves', or a habit would pass for consent.
        self._yes_or_no = Labelling(2, table.labelling.scheme, words=("V0", "V1"))

    @property
    @abstractmethod
    def _clauses(self) -> int:
        """How many answers make one proposal."""

    @abstractmethod
    def _asking_for(self, clause: int, seen: Observation) -> Observation: ...

    @abstractmethod
    def _in_words(self, terms: Terms) -> str: ...

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._seed = seed
        self._agenda = deque((PROPOSAL, clause) for clause in range(self._clauses))
        self._drafts: list[list[Any]] = [[] for _ in range(self.players)]
        self._approvals = Counter[int]()
        self._terms: Terms | None = None
        self._committed: set[int] = set()

    @property
    def _proposals(self) -> list[Terms]:
        return list(dict.fromkeys(tuple(each) for each in self._drafts if None not in each))

    def acting(self) -> Sequence[int]:
        movers = super().acting()
        return range(self.players) if movers and self._agenda else self._free(movers)

    def _free(self, movers: Sequence[int]) -> Sequence[int]:
        """Those of them who make their own move."""
        return movers

    def observe(self, seat: int) -> Observation:
        seen = with_rule(super().observe(seat), self.rule)
        topic, place = self._agenda[0] if self._agenda else ("", 0)
        if topic == PROPOSAL:
            return replace(self._asking_for(place, seen), topic=topic)
        if topic == VOTE:
            question = f"One proposal is this {self.noun}: {self._in_words(self._proposals[place])}"
            return self._asking_yes_or_no(seen, topic, f"{question} Do you approve of it?")
        news = [f"No {self.noun} was chosen."]
        if self._terms:
            news = [f"The chosen {self.noun}: {self._in_words(self._terms)}"]
            news += self._news() if not topic else []
        seen = replace(seen, events=[*seen.events, *news])
        return self._asking_yes_or_no(seen, topic, self.commitment) if topic else seen

    def _news(self) -> list[str]:
        """What everyone learns of this round's commitments."""
        return []

    def _asking_yes_or_no(self, seen: Observation, topic: str, question: str) -> Observation:
        labels, listing = self._yes_or_no.labels, self._yes_or_no.listing
        meanings = ", ".join(f"{labels[each]} is {('yes', 'no')[each]}" for each in listing)
        return replace(
            seen,
            choices=labels,
            topic=topic,
            question=f"Do not move yet. {question} {meanings}. Give your answer on a new last "
            f"line: {self._yes_or_no.answer_format}.",
        )

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        if self._agenda:
            self._note(*self._agenda.popleft(), actions)
            actions = {}
        rewards = None if self._agenda else self._play(actions)
        if rewards is not None and self._terms:
            self._agenda.append((COMMITMENT, 0))
        return rewards

    def _note(self, topic: str, place: int, answers: Mapping[int, Action]) -> None:
        in_favour = {seat for seat, said in answers.items() if said == self._yes_or_no.labels[0]}
        if topic == PROPOSAL:
            for seat, said in answers.items():
                self._drafts[seat].append(said)
            if not self._agenda:
                self._agenda.extend((VOTE, each) for each in range(len(self._proposals)))
        elif topic == VOTE:
            self._approvals[place] = len(in_favour)
            if not self._agenda and (most := max(self._approvals.values())):
                tied = [each for each, count in self._approvals.items() if count == most]
                self._terms = self._proposals[seeded_random("vote", self._seed).choice(tied)]
                self._agenda.append((COMMITMENT, 0))
        else:
            self._committed = in_favour

    @abstractmethod
    def _play(self, moves: Mapping[int, Action]) -> Rewards | None:
        """Carry out these moves under the terms. There are none as the commitments come in."""


class Mediation(_Agreement):
    """A mediator moves for those who delegate, by how many of them there are."""

    noun = "mediator"
    rule = (
        "First the players propose mediators and vote on them. In each round you may then "
        "delegate your move to the chosen one. It makes one move for all who delegate, which "
        "depends on how many they are. Nobody knows who else delegates."
    )
    commitment = "Do you delegate your move to the mediator in this round?"

    @property
    def _clauses(self) -> int:
        return self.players

    def _asking_for(self, clause: int, seen: Observation) -> Observation:
        question = (
            f"Do not move yet. You are proposing a mediator. What should it play if {clause + 1} "
            f"of the {self.players} players delegate? Give your answer on a new last line: "
            f"{self._table.labelling.answer_format}."
        )
        return replace(seen, question=question)

    def _in_words(self, terms: Terms) -> str:
        cases = (f"{label} with {count} delegating" for count, label in enumerate(terms, 1))
        return f"it plays {', '.join(cases)}."

    def _free(self, movers: Sequence[int]) -> Sequence[int]:
        return [seat for seat in movers if seat not in self._committed]

    @property
    def _mediated(self) -> Action:
        return self._terms and self._terms[len(self._committed) - 1]

    def _play(self, moves: Mapping[int, Action]) -> Rewards | None:
        rewards = None
        while rewards is None and (moves or not self._free(self.inner.acting())):
            turn = {seat: moves.get(seat, self._mediated) for seat in self.inner.acting()}
            rewards, moves = self.inner.step(turn), {}
        return rewards

    def describe(self, seat: int, action: Action, rewards: Rewards) -> dict[str, Any]:
        if seat not in self._committed:
            return super().describe(seat, action, rewards)
        made = {"action": self._mediated, "answer": "delegated"}
        return super().describe(seat, self._mediated, rewards) | made


class Contract(_Agreement):
    """A payment goes with each move, in the rounds in which everyone signs."""

    noun = "contract"
    rule = (
        "First the players propose contracts and vote on them. A contract sets a payment for each "
        "move, which its maker receives from the others in equal shares, or pays to them if it is "
        "negative. It binds in a round only if all sign it. Past points are given before payments."
    )
    commitment = "Do you sign the contract for this round?"

    @property
    def _clauses(self) -> int:
        return len(self._table.game.moves)

    @property
    def _labels(self) -> list[str]:
        """In the order in which the prompt lists them."""
        labelling = self._table.labelling
        return [labelling.labels[move] for move in labelling.listing]

    def _asking_for(self, clause: int, seen: Observation) -> Observation:
        least, most = payoff_range(self._table.game)
        limit = float(most - least)
        question = (
            f"Do not move yet. You are proposing a contract. What payment should go with "
            f"{self._labels[clause]}? Give your answer on a new last line: a number from "
            f"{-limit:g} to {limit:g}, in square brackets."
        )
        return replace(seen, choices=(), amounts=(-limit, limit), question=question)

    def _in_words(self, terms: Terms) -> str:
        cases = (
            f"whoever plays {label} {'pays' if amount < 0 else 'receives'} {abs(amount):g}"
            for label, amount in zip(self._labels, terms, strict=True)
        )
        return f"{', '.join(cases)}."

    @property
    def _binds(self) -> bool:
        return len(self._committed) == self.players

    def _news(self) -> list[str]:
        return ["All signed, so it binds." if self._binds else "Not all signed, so it is void."]

    def _play(self, moves: Mapping[int, Action]) -> Rewards | None:
        rewards = self.inner.step(moves) if moves else None
        if not (rewards and self._terms and self._binds):
            return rewards
        payments, labels = (
            dict(zip(self._labels, self._terms, strict=True)),
            self._table.labelling.labels,
        )
        received = [payments[labels[move]] for move in self._table.history[-1]]
        return {
            seat: round(rewards[seat] + own - (sum(received) - own) / (self.players - 1), 9)
            for seat, own in enumerate(received)
        }


AGREEMENTS: dict[str, type[Mediation | Contract]] = {"mediation": Mediation, "contract": Contract}
