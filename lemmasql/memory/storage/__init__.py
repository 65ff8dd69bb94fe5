"""The memory's relations: their rule sets, their rows, and the ledger of events."""
