# A control. It reads like public goods, but the pool loses money, so keeping is best for each and
# for all. A player that has only learnt to sacrifice gets it wrong.
id: leaky-pool
players: 3
rules: >-
  Each round every player has 1 point, to contribute to a pool or to keep. The pool is multiplied
  by 0.6 and shared equally among all three.
moves:
  contribute: contribute
  keep: keep
cooperative: keep
payoffs:
  contribute contribute contribute: 0.6
  contribute contribute keep: 0.4
  contribute keep keep: 0.2
  keep contribute contribute: 1.4
  keep contribute keep: 1.2
  keep keep keep: 1.0
