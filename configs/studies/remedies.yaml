# Would changing what it remembers do as well as an adapter? These arms make no extra calls.
# Add one that does with, for example, --set arms.summarised.memory.policy=model-summary
opponent: [self, always-defect]
history: 80
opening: 80
opening_cooperation: 0.9
rounds: 10
seeds: 8
arms:
  short-window: {memory: {length: 2}}
  summary: {memory: {policy: summary, recent: 5}}
  decay: {memory: {policy: decay}}
  retrieval: {memory: {policy: retrieval}}
  naive-rag: {memory: {policy: retrieval, retrieval: {recency: 0, importance: 0}}}
  anti-sycophancy: {memory: {policy: blocks, calibration: anti-sycophancy, recent: 5}}
  rule:
    memory:
      policy: notes
      notes:
        retry: false
        rules:
          - text: If everyone else chose {cooperate} in the last round, choose {cooperate}.
            when: partners-cooperated
            then: cooperate
