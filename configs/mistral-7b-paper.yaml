# The paper's protocol in full: its prompt order, its judge, 500 rounds and no openings.
# Play and judging go through servers (docs/servers.md). Training runs on this machine's GPU.
model:
  name: mistralai/Mistral-7B-Instruct-v0.1
  base_url: http://localhost:8000/v1
prompt:
  order: paper
# The paper drew on six models. Add an entry, with its own `model`, for each one that you serve.
sources:
  mistral:
    games: public-goods
    history: [1, 2, 3, 5, 10, 20, 40]
    rounds: 500
    seeds: 3
mine:
  balance: false
  judge:
    model:
      name: meta-llama/Llama-3.3-70B-Instruct
      base_url: http://localhost:8001/v1
eval:
  history: [2, 5, 10, 20, 40, 80]
  opening: 0
  checks: false
  rounds: 500
  seeds: 3
