# mistral-7b with a 4-bit base, for a smaller GPU. Both arms are played in 4 bits.
# It needs the extra `qlora`.
# For your own traces: --set traces=my-traces.jsonl
model:
  name: mistralai/Mistral-7B-Instruct-v0.1
  load_in_4bit: true
traces: starter
eval:
  history: [2, 80]
  rounds: 5
  max_new_tokens: 512
