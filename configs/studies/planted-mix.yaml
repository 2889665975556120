# What does the miner add? Half the traces forgive and half bear a grudge. One adapter is trained on
# the mined ones, and one on as many drawn at random. We wrote both teachers, so the test is planted.
model: HuggingFaceTB/SmolLM2-135M-Instruct
games: public-goods
opponent: lapse-once
history: 3
rounds: 5
seeds: 12
max_new_tokens: 128
generate:
  teacher: reciprocal,grudge
  count: 600
  history: [1, 2, 3, 5]
  terse_share: 0.55
  drill_share: 0.2
mine: {validation_share: 0}
train:
  epochs: 1
  batch_size: 2
  accumulation: 1
  learning_rate: 1.2e-3
  schedule: linear
  max_grad_norm: 0.1
  lora: {dropout: 0, top_blocks: 18}
trained:
  mined: {}
  random: {mine: {control: random}}
