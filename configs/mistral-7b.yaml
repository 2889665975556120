# The paper's mining and training values, which are the defaults, and its longest history.
# For your own traces: --set traces=my-traces.jsonl
model: mistralai/Mistral-7B-Instruct-v0.1
traces: starter
eval:
  history: [2, 80]
  max_new_tokens: 512
