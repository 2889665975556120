# Who earns the most in a mixed field? Each --adapter, and each arm, joins the model and these.
tournament: true
opponent: [always-cooperate, always-defect, tit-for-tat, grim, random]
games: prisoners-dilemma
history: 10
rounds: 20
seeds: 8
