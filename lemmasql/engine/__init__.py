"""Runs strata on DuckDB."""
