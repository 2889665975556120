id: give_some
players: 2
moves: {none: give 0, little: give 5, half: give 10, most: give 15, all: give 20}
cooperative: all
payoffs:
  none none: 20
  none little: 23.75
  none half: 27.5
  none most: 31.25
  none all: 35
  little none: 18.75
  little little: 22.5
  little half: 26.25
  little most: 30
  little all: 33.75
  half none: 17.5
  half little: 21.25
  half half: 25
  half most: 28.75
  half all: 32.5
  most none: 16.25
  most little: 20
  most half: 23.75
  most most: 27.5
  most all: 31.25
  all none: 15
  all little: 18.75
  all half: 22.5
  all most: 26.25
  all all: 30
