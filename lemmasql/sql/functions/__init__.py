"""The SQL of each function that `analysis.functions` gives a signature. A dialect of SQL is one table of templates."""
