# Would changing the rules do as well as an adapter? The base model plays under each mechanism.
# `strangers` is `reputation` without the records, since changing partners has an effect of its own.
games: [prisoners-dilemma, public-goods]
opponent: [self, always-defect]
history: 5
rounds: 10
seeds: 8
arms:
  talk: {control: true, talk: {turns: 2}}
  punishment: {control: true, punishment: {fine: 1.5}}
  reputation: {control: true, partners: {groups: 3, record: 5}}
  strangers: {partners: {groups: 3, record: 0}}
  mediation: {control: true, agreement: {kind: mediation}}
  contract: {control: true, agreement: {kind: contract}}
