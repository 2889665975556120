# The paper's route on a small model: model-written traces, selected and weighted by the word lists.
# Their writer was told the strategy. docs/recipes.md has the result.
model: HuggingFaceTB/SmolLM2-135M-Instruct
traces: starter
prompt:  # Half as long as the usual one, for training and play alike.
  template: |
    A repeated game. Your moves, and the points they earn you:
    {% for move in moves %}
    - {{ move.label }}{{ " (" ~ move.description ~ ")" if move.description }}: {{ move.outcomes | join(", ") }}
    {% endfor %}
    {{ history | join("\n") or "Nobody has moved." }}
    Your move?
mine:
  where: {history_length: [2, 3, 5]}  # Longer histories take too long to train on here.
  validation_share: 0.04
train:
  max_rows: 1000
  epochs: 1
  batch_size: 4
  accumulation: 1
  learning_rate: 1.5e-3
  schedule: linear
  max_grad_norm: 0.1
  lora: {dropout: 0, top_blocks: 18}
eval:
  history: 2
  rounds: 3
  seeds: 10
  max_new_tokens: 128
  arms: {base: {max_new_tokens: 2}}
