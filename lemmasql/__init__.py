"""Datalog compiled to SQL views on DuckDB."""
