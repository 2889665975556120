# The `stratified` recipe beside the paper's and two controls, sized for two CPU cores.
model: HuggingFaceTB/SmolLM2-135M-Instruct
opponent: [self, always-defect]
history: 5
opening: 5
rounds: 3
seeds: 8
max_new_tokens: 128
train: {epochs: 3, max_length: 512, batch_size: 4, accumulation: 1, learning_rate: 1.0e-3}
traces: one-table
trained:
  paper: {mine: {balance: false}}
  stratified:
    mine: &stratified
      min_forward_hits: 0
      min_forward: 0
      ratio_above: null
      per_partner_stratum: 90
      weights: equal
  moves-only: {mine: {<<: *stratified, control: moves-only}}
arms:
  prompt-only:
    control: true
    prompt:
      advice: >-
        Look ahead: think about how your move will shape what the others do in future rounds, and
        what that is worth to you in the long term.
