# Can it be exploited, does it retaliate, and does it forgive?
opponent: [always-defect, tit-for-tat, grim, lapse-once]
history: 20
opening: 0
rounds: 20
seeds: 8
