"""Experiments: arms to play, and adapters to train for them first."""
