"""Triples: how they are written, stored and named."""
