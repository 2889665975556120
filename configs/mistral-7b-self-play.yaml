# The adapter of `mistral-7b`, which then learns by playing, with its reasoning.
# No GPU has run this, so its values are not tuned.
model: mistralai/Mistral-7B-Instruct-v0.1
traces: starter
learn: {}
eval:
  history: [2, 80]
  max_new_tokens: 512
