# The `reciprocal` recipe from three training seeds, beside two controls and the paper's recipe on
# one payoff table.
model: HuggingFaceTB/SmolLM2-135M-Instruct
opponent: [self, always-defect, lapse-once]
history: 2
rounds: 3
seeds: 12
max_new_tokens: 128
generate: {teacher: reciprocal, count: 580, terse_share: 0.55, drill_share: 0.42}
mine: {validation_share: 0.08}
train:
  epochs: 1
  batch_size: 3
  accumulation: 1
  learning_rate: 1.2e-3
  schedule: linear
  max_grad_norm: 0.1
  lora: {dropout: 0, top_blocks: 18}
trained:
  reciprocal:
    training_seeds: 3
    train: {check_every: 120}
  paper:
    traces: one-table
    mine: {balance: false}
    train: {max_length: 512}
  moves-only:
    mine: {control: moves-only}
  grudge:
    generate: {teacher: grudge}
    # The miner would drop these traces, since they do not look forward.
    mine: {min_forward_hits: 0, min_forward: 0, ratio_above: null, weights: equal}
arms:
  grudge: {control: true}
