"""Carries out plans on DuckDB."""
