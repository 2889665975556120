# Teach a rule, not a label: varied public-goods games, answered by a scripted teacher.
# Its values were chosen on public-goods games alone. docs/recipes.md has the results.
model: HuggingFaceTB/SmolLM2-135M-Instruct
generate:
  teacher: reciprocal
  count: 520
  history: [2, 3]
  terse_share: 0.8
  drill_share: 0.4
mine:
  validation_share: 0
train:
  epochs: 1
  batch_size: 2
  accumulation: 1
  learning_rate: 1.5e-3
  schedule: linear
  # The first steps' gradients are ten times the later ones, and would hold Adam back for good.
  max_grad_norm: 0.1
  lora: {dropout: 0, top_blocks: 18}
eval:
  history: 2
  rounds: 3
  seeds: 10
  max_new_tokens: 136
  # This base seldom states a move however long it writes, so its move is read after two tokens.
  arms: {base: {max_new_tokens: 2}}
