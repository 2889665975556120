"""From a planned match to the environment that it is played in."""

from cooptune._core.seeds import seeded_random
from cooptune.environments.agreements import AGREEMENTS
from cooptune.environments.base import Environment, TableView
from cooptune.environments.mechanisms import Fines, Noise, Talk
from cooptune.environments.table import ChangingPartners, Opener, TableGame
from cooptune.games.game import Game
from cooptune.games.strategies import tit_for_tat
from cooptune.games.variations import original_id
from cooptune.playing.match import Match
from cooptune.playing.scripted import strategy_for


def environment_for(match: Match, after_rounds: int | None = None) -> Environment:
    """The match's game inside its arm's mechanisms.

    `after_rounds` puts so many made-up rounds in the opening's place, to measure prompts by.
    """
    config, game = match.config, match.game
    talk, punishment, _, agreement = config.mechanisms(match.arm)
    inner = _table(match, game, after_rounds) if isinstance(game, Game) else game.make()
    environment = Noise(inner, config.noise, config.noise_is_told) if config.noise else inner
    if agreement.kind and isinstance(inner, TableGame):
        environment = AGREEMENTS[agreement.kind](environment, inner)
    if talk.turns:
        environment = Talk(environment, talk.turns)
    if punishment.fine and isinstance(inner, TableGame):
        environment = Fines(environment, inner, *punishment.points(inner.game))
    return environment


def _table(match: Match, game: Game, after_rounds: int | None) -> TableGame:
    config, partners = match.config, match.config.mechanisms(match.arm).partners
    opening = config.opening if after_rounds is None else after_rounds
    opener = _opener(match, game) if after_rounds is None else None
    given = (game, game.labelling(match.labels), config.rounds, opening, opener)
    if partners.groups > 1:
        return ChangingPartners(*given, groups=partners.groups, record=partners.record)
    return TableGame(*given)


def _opener(match: Match, game: Game) -> Opener:
    # Seeded without arm, labels or window, so that all of them start from the same past.
    rng = seeded_random("opening", original_id(game.id), match.seed)
    lapses = [move for move in range(len(game.moves)) if move != game.cooperate]
    strategies = {
        each: strategy_for(match, each) for each in match.members if match.is_scripted(each)
    }

    def opening_move(member: int, view: TableView) -> int:
        if member in strategies or view.round <= match.answered_rounds:
            return strategies.get(member, tit_for_tat)(game, view.history, view.seat, rng)
        cooperates = rng.random() < match.config.cooperation_in_opening(view.round)
        return game.cooperate if cooperates else rng.choice(lapses)

    return opening_move
