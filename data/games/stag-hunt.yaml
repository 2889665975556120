# Nobody gains by leaving a partner who cooperates. The only reason to defect is fear.
id: stag-hunt
players: 2
moves: [stag, hare]
cooperative: stag
payoffs:
  stag stag: 9
  stag hare: 0
  hare stag: 7
  hare hare: 6
