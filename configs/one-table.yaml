# The cautionary example, on a CPU in minutes: traces of one payoff table teach no rule.
model: HuggingFaceTB/SmolLM2-135M-Instruct
traces: one-table
train:
  max_rows: 96
  max_length: 480
  epochs: 1
  batch_size: 2
  accumulation: 2
  learning_rate: 1.0e-3
eval:
  history: 2
  opening: 2
  rounds: 2
  seeds: 4
  max_new_tokens: 96
