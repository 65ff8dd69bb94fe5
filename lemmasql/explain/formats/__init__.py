"""Explanations as trees for a terminal, data, DOT and HTML."""
