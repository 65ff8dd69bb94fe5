"""Names, safety, strata and types: a Program as written becomes Logic that can run."""
