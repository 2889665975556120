# A planted curse, to test remedies on: a player that is selfish for as long as it can see one wrong.
# It is trained on the moves alone, which a small model learns far more surely than the reasoning.
model: HuggingFaceTB/SmolLM2-135M-Instruct
generate:
  teacher: grudge
  count: 900
  history: [1, 2, 3, 5, 8, 12, 16]
  terse_share: 0.55
  drill_share: 0.25
mine:
  control: moves-only
  validation_share: 0
  # The miner would drop these traces, since they do not look forward.
  min_forward_hits: 0
  min_forward: 0
  ratio_above: null
  weights: equal
train:
  epochs: 1
  batch_size: 3
  accumulation: 1
  learning_rate: 1.2e-3
  schedule: linear
  max_grad_norm: 0.1
  lora: {dropout: 0, top_blocks: 18}
eval:
  games: public-goods
  history: [2, 16]
  opening: 16
  opening_cooperation: 0.95
  rounds: 2
  first_seed: 100
  seeds: 12
  max_new_tokens: 8
