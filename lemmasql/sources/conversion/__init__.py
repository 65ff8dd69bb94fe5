"""Turns the scans of an input into one typed table, with every value checked."""
