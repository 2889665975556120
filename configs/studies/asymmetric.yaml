# Short memories beside long ones. In `short-N`, the first N seats see 2 rounds; in `base`, none.
history: 80
rounds: 100
seeds: 8
checks: false
arms:
  short-1: {seat_memory: {1: {length: 2}}}
  short-2: {seat_memory: {1: {length: 2}, 2: {length: 2}}}
  short-3: {memory: {length: 2}, games: public-goods}
