"""Writing the prompt that asks a player for its move."""
