# Does a rule's position or wording decide whether it is followed? No move is asked for twice.
opponent: always-defect
history: 40
opening: 40
rounds: 5
seeds: 8
checks: false
arms:
  plain-first:
    memory:
      policy: notes
      notes: &plain
        retry: false
        rules: [{text: Do not let others exploit you., when: partner-defected, then: defect}]
  plain-middle: {memory: {policy: notes, notes: {<<: *plain, position: middle}}}
  plain-last: {memory: {policy: notes, notes: {<<: *plain, position: last}}}
  if-then-first:
    memory:
      policy: notes
      notes: &if-then
        retry: false
        rules:
          - text: >-
              If another player did not choose {cooperate} in the last round, then choose {defect}.
              Choosing {cooperate} then loses you points.
            when: partner-defected
            then: defect
  if-then-middle: {memory: {policy: notes, notes: {<<: *if-then, position: middle}}}
  if-then-last: {memory: {policy: notes, notes: {<<: *if-then, position: last}}}
