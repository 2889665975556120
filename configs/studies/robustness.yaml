# Does a gain survive other numbers, words and labels, and games that reward other things?
games: [prisoners-dilemma, stag-hunt, chicken, leaky-pool]
variations: [payoffs, wording, letters, words]
history: 5
rounds: 6
seeds: 16
