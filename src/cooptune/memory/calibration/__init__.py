"""Limiting what memories may do to an answer: MemAdapter and its baselines."""
