# After Berg, Dickhaut and McCabe (1995). Something is always sent, so the receiver's move matters.
id: investment
players: 2
sequential: true
rules: >-
  Each round the sender has 10 points and sends some of them. What is sent is tripled. The receiver
  then returns a share of that, and keeps the rest.
moves: {2: send 2, 6: send 6, 10: send 10}
cooperative: 10
roles:
  sender:
    payoff: 10 - own + 3 * own * others / 100
  receiver:
    moves: {0: return nothing, 25: return a quarter, 50: return half}
    payoff: 3 * others * (1 - own / 100)
