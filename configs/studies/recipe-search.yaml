# Which mining settings give an adapter that cooperates, and still stops paying a defector?
# Public goods only, on seeds that no other study uses. The winner has the widest gap between
# self-play and play against the defector, each under its worse labelling.
model: HuggingFaceTB/SmolLM2-135M-Instruct
games: public-goods
opponent: [self, always-defect]
history: 5
opening: 5
rounds: 3
first_seed: 100
seeds: 6
max_new_tokens: 128
traces: one-table
train: {epochs: 1, max_length: 512, batch_size: 4, accumulation: 1, learning_rate: 1.0e-3}
trained:
  balanced: {}
  reworded: {mine: {vary_wording: true}}
  stratified:
    mine: &stratified
      min_forward_hits: 0
      min_forward: 0
      ratio_above: null
      per_partner_stratum: 90
      weights: equal
  stratified-reworded: {mine: {<<: *stratified, vary_wording: true}}
  stratified-longer: {mine: *stratified, train: {epochs: 3}}
