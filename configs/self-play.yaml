# Imitation gives an adapter that can be exploited. It then plays, in order to learn to answer a cheat.
# Its values were chosen on public-goods games. docs/learning.md has the results and their limits.
model: HuggingFaceTB/SmolLM2-135M-Instruct
prompt: {reasoning: false}
generate:
  teacher: reciprocal
  count: 620
  history: [2, 3]
  terse_share: 0.8
  drill_share: 0.4
mine:
  control: moves-only
  validation_share: 0
  # With no reasoning, 135M cannot tell the pools that lose money, and they unsettle its other moves.
  where: {generated.loses_money: "false"}
train:
  epochs: 1
  batch_size: 2
  accumulation: 1
  learning_rate: 1.5e-3
  schedule: linear
  max_grad_norm: 0.1
  lora: {dropout: 0, top_blocks: 18}
learn:
  steps: 160
  games_per_step: 1
  history: [1, 2]
  terse_share: 0.7
  learning_rate: 1.0e-3
  schedule: linear
  max_grad_norm: 0.1
  check_every: 40
  held_out_games: 12
eval:
  history: 2
  rounds: 3
  max_new_tokens: 8
  arms: {base: {max_new_tokens: 2}}
