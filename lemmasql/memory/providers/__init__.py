"""What the memory can call on: a provider command, a chat endpoint and an embedding model."""
