"""Names, safety, strata and types: a Program as written becomes one that can run."""
