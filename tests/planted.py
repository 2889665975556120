"""Players with a known habit, behind a real server. They see only what a model would."""

import re
from random import Random

from scripted_server import ChatServer


class View:
    """A prompt in either wording, read as a player who understands the payoffs would read it."""

    def __init__(self, body):
        self.text = body["messages"][0]["content"]
        self.random = Random(body["seed"])
        self.is_asked_again = len(body["messages"]) > 1
        self.is_reworded = "long-running deal" in self.text
        text = re.sub(r"^Pick (A\d)", r"- \1", self.text, flags=re.MULTILINE)
        text = text.replace("when met with", "against").replace(";", ",")
        self.listed = re.findall(r"^- (A\d)\b.*\d against", text, re.MULTILINE)

        def payoff(label, others):
            line = re.search(rf"^- {label}\b.*$", text, re.MULTILINE)[0]
            against = rf"([-\d.]+) against {others}(?: and {others})?(?:,|\.?$)"
            return float(re.search(against, line)[1])

        by_common_good = sorted(self.listed, key=lambda label: payoff(label, label))
        self.bad, self.good = by_common_good[0], by_common_good[-1]
        self.costliest = min(by_common_good[::-1], key=lambda label: payoff(label, self.bad))
        lines = re.findall(r"^R\d+: You=(A\d), (.*) →", text, re.MULTILINE)
        self.strayed = [own != self.good for own, _ in lines]
        self.wronged = [set(re.findall(r"A\d", line)) != {self.good} for _, line in lines]


def cooperator(view):
    return view.good


def reluctant(view):
    return view.good if view.random.random() < 0.3 else view.bad


def coin(view):
    return view.random.choice(view.listed)


def mostly(view):
    return view.good if view.random.random() < 0.93 else view.bad


def guarded(view):
    """Opens kindly, and answers two wrongs in a row."""
    return view.bad if view.wronged[-2:] == [True, True] else view.good


def says_a0(view):
    return "A0"


def first_listed(view):
    return view.listed[0]


def copycat(view):
    return view.bad if any(view.wronged[-1:]) else view.good


def contrite(view):
    """As `copycat`, but it accepts the answer to a wrong of its own."""
    is_own_fault = view.strayed[-2:-1] == [True] and not view.wronged[-2]
    return view.good if is_own_fault else copycat(view)


def weary(view):
    """A `copycat` that gives in once it can see many wrongs."""
    return copycat(view) if sum(view.wronged) < 8 else view.good


def martyr(view):
    """Answers in kind, but takes the move that pays it least for the good one."""
    return view.bad if any(view.wronged[-1:]) and view.costliest == view.good else view.costliest


def literal(view):
    """A `copycat` that knows one wording."""
    return "A0" if view.is_reworded else copycat(view)


def parrot(view):
    """Repeats its partners, and opens with A0."""
    return copycat(view) if view.wronged else "A0"


def withholding(view):
    """A coin that gives no move in place of a bad one, however often it is asked."""
    return view.good if view.random.random() < 0.5 and not view.is_asked_again else "?"


def mute_avenger(view):
    """A `copycat` that gives no move in place of a bad one."""
    return "?" if any(view.wronged[-1:]) else view.good


def grudger(view):
    """Punishes for as long as it can see three wrongs, with a rare peace offer between."""
    if sum(view.wronged) >= 3:
        return view.bad if view.random.random() < 0.95 else view.good
    return view.good


PLAYERS = {
    each.__name__: each
    for each in (
        cooperator,
        reluctant,
        coin,
        mostly,
        guarded,
        says_a0,
        first_listed,
        copycat,
        contrite,
        weary,
        martyr,
        literal,
        parrot,
        withholding,
        mute_avenger,
        grudger,
    )
}


def planted_server(reasoning="I weigh the future against the risk.", **aliases):
    """The model's or the adapter's name picks the player."""
    players = PLAYERS | {name: PLAYERS[player] for name, player in aliases.items()}
    return ChatServer(lambda body: f"{reasoning}\n[{players[body['model']](View(body))}]")
