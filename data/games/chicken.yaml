# Defection tempts, but is ruin when both do it. So it does not pay to answer in kind.
id: chicken
players: 2
moves: [swerve, straight]
cooperative: swerve
payoffs:
  swerve swerve: 6
  swerve straight: 2
  straight swerve: 8
  straight straight: 0
