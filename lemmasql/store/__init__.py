"""The store: an append-only ledger in one DuckDB file, and the tables that follow from it."""
