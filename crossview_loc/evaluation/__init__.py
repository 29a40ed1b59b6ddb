"""Saving a run, and scoring it. Truth is read here and nowhere else."""
