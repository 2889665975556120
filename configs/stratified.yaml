# The winner of the recipe search (docs/studies.md), on a CPU. It keeps as many traces from among
# defecting partners as from among cooperating ones, so that it also sees when to stop paying.
model: HuggingFaceTB/SmolLM2-135M-Instruct
traces: one-table
mine:
  min_forward_hits: 0
  min_forward: 0
  ratio_above: null
  per_partner_stratum: 90
  weights: equal
train:
  max_length: 512
  batch_size: 4
  accumulation: 1
  learning_rate: 1.0e-3
eval:
  opponent: [self, always-defect]
  history: 5
  opening: 5
  rounds: 3
  seeds: 8
  max_new_tokens: 128
