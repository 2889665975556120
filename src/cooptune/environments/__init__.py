"""Games as things that are played: what a seat sees, and what its action brings about."""
