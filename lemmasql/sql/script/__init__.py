"""A whole program as SQL for plain DuckDB: a script of views or tables, one query, or a dbt project.

`outline` makes a named definition of each step of the plan, and can join any of them into a query. The other forms
differ in which definitions they make objects of the database, and which stay CTEs.
"""
