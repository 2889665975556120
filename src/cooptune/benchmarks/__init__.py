"""Tests of a model outside the games: its other skills, and its use of memories."""
