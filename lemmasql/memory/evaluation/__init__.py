"""Scores the memory on a suite of cases."""
