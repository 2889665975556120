"""`--serve`: servers that are started for a run, and end with it."""
