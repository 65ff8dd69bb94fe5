"""Reads from and publishes to PostgreSQL, SQLite and DuckDB, and copies files from and to S3.

| Module | Job |
|---|---|
| `address` | Which database a text names |
| `adbc` | A connection through a driver, with its errors in our words |
| `python_sqlite` | The same for a SQLite file that the calling program has open |
| `reading`, `read_postgresql`, `read_sqlite` | A table or query as Arrow, with every value as the database has it |
| `publishing` | What to send, whatever the database |
| `target`, `target_postgresql`, `target_sqlite`, `target_duckdb` | How each database takes it |
| `s3` | Object storage |

Nothing is imported here, so that a run on files loads no driver.
"""
