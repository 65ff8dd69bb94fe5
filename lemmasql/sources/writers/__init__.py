"""Writes the rows of queries to files."""
