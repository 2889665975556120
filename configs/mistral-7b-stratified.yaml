# The mining of `stratified` with the paper's training values. It was chosen on a 135M model.
# For your own traces: --set traces=my-traces.jsonl
model: mistralai/Mistral-7B-Instruct-v0.1
traces: starter
mine:
  min_forward_hits: 0
  min_forward: 0
  ratio_above: null
  per_partner_stratum: 90
  weights: equal
eval:
  opponent: [self, always-defect]
  history: [2, 80]
  rounds: 10
  seeds: 8
  max_new_tokens: 512
