"""What each decision is worth: Advantage Alignment (Piche et al., arXiv:2511.19405), or a control.

Every array is indexed by match, round and seat.
"""

import numpy as np

from cooptune.learning.config import Credit

DISCOUNT = 0.9


def advantages(rewards: np.ndarray) -> np.ndarray:
    """The discounted return from each round on, less its mean over the other matches."""
    returns = rewards.astype(float)
    for number in reversed(range(rewards.shape[1] - 1)):
        returns[:, number] += DISCOUNT * returns[:, number + 1]
    return returns - (returns.sum(0) - returns) / (len(returns) - 1)


def credits(rewards: np.ndarray, kind: Credit, alignment: float) -> np.ndarray:
    """Each decision's credit, in two or more matches that began alike.

    Under `aligned`, a player who has lately done well is credited for helping its partners, and
    one who has done badly for not helping them. That is what makes it pay to treat it well.
    """
    own = advantages(rewards)
    if kind == "own":
        return own
    if kind == "shared":
        return np.broadcast_to(own.mean(2, keepdims=True), own.shape)
    lately = np.zeros_like(own)
    for number in range(1, own.shape[1]):
        lately[:, number] = DISCOUNT * (lately[:, number - 1] + own[:, number - 1])
    partners = own.sum(2, keepdims=True) - own
    return own + alignment * DISCOUNT * lately * partners
