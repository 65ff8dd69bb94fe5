"""Finds the memories that bear on a question, and words the answer."""
