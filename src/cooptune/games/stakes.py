"""What is at stake in a game, worked out from its payoffs."""

from itertools import product

from cooptune.games.game import Game


def _gains_from_defecting(game: Game, partners_move: int) -> list[float]:
    """For each seat: what defection earns over cooperation, when all the others make this move."""

    def payoff(seat: int, own: int) -> float:
        moves = tuple(own if each == seat else partners_move for each in range(game.players))
        return game.payoff(moves, seat)

    return [
        payoff(seat, game.defect) - payoff(seat, game.cooperate) for seat in range(game.players)
    ]


def temptation(game: Game) -> float:
    """The most that a player's choice changes its own payoff, among partners who all act alike."""
    ends = (game.cooperate, game.defect)
    return max(abs(gain) for move in ends for gain in _gains_from_defecting(game, move)) or 1.0


def payoff_range(game: Game) -> tuple[float, float]:
    """The least and the most that any seat can earn in a round."""
    moves = range(len(game.moves))
    if formula := game.formula:
        return formula.extremes(game.amounts, game.players)
    outcomes = product(moves, repeat=game.players)
    payoffs = [game.payoff(each, seat) for each in outcomes for seat in range(game.players)]
    return min(payoffs), max(payoffs)
