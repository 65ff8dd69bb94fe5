"""A memory for agents."""
