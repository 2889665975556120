"""Chains of stages: an evaluation, a recipe and a study."""
