"""Turns events into memories, and commits them."""
