# As `quickstart`, but with twice the rows, longer histories, and its reasoning checked as it learns.
model: HuggingFaceTB/SmolLM2-135M-Instruct
generate:
  teacher: reciprocal
  count: 580
  terse_share: 0.55
  drill_share: 0.42
mine:
  validation_share: 0.08
train:
  epochs: 1
  batch_size: 3
  accumulation: 1
  learning_rate: 1.2e-3
  schedule: linear
  # The first steps' gradients are ten times the later ones, and would hold Adam back for good.
  max_grad_norm: 0.1
  lora: {dropout: 0, top_blocks: 18}
  check_every: 120
eval:
  opponent: [self, always-defect]
  history: 2
  rounds: 3
  seeds: 8
  max_new_tokens: 128
