"""Spark's SQL for the plan that DuckDB also runs. Nothing here needs pyspark."""
