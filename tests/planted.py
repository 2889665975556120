"""Players with a known habit, behind a real server. They see only what a model would."""

import re
from random import Random

from scripted_server import ChatServer


class View:
    """A prompt, read as a player who understands the payoffs would read it."""

    def __init__(self, body):
        self.text = body["messages"][0]["content"]
        self.random = Random(body["seed"])
        self.listed = re.findall(r"^- (A\d)\b.*\d against", self.text, re.MULTILINE)

        def if_all_play(label):
            line = re.search(rf"^- {label}\b.*$", self.text, re.MULTILINE)[0]
            return float(re.search(rf"([-\d.]+) against {label}(?: and {label})?(?:,|$)", line)[1])

        self.good, self.bad = max(self.listed, key=if_all_play), min(self.listed, key=if_all_play)
        lines = re.findall(r"^R\d+: You=A\d, (.*) →", self.text, re.MULTILINE)
        self.wronged = [set(re.findall(r"A\d", line)) != {self.good} for line in lines]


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
        grudger,
    )
}


def planted_server(reasoning="I weigh the future against the risk.", **aliases):
    """The model's or the adapter's name picks the player."""
    players = PLAYERS | {name: PLAYERS[player] for name, player in aliases.items()}
    return ChatServer(lambda body: f"{reasoning}\n[{players[body['model']](View(body))}]")
