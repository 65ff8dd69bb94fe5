"""Text to Program: both dialects give the same tree, with spans."""
