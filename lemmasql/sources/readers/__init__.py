"""One module for each kind of source. Each describes a file or table as a `Scan`; `loading` chooses among them."""
