# `remedies` at a size for a CPU, for the model that the recipe `grudge` curses. docs/memory.md has
# the commands and the results. Both games are unseen by the curse and by the cure.
games: [prisoners-dilemma, trust]
opponent: [self, always-defect]
history: 16
opening: 16
opening_cooperation: 0.9
rounds: 3
seeds: 16
max_new_tokens: 128
arms:
  short-window: {memory: {length: 2}}
  summary: {memory: {policy: summary, recent: 5}}
  decay: {memory: {policy: decay}}
  retrieval: {memory: {policy: retrieval}}
