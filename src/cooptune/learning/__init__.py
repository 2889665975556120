"""An adapter that improves by playing: groups of matches, a credit for each move, and a step."""
