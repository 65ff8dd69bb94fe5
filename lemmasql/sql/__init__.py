"""Rules and strata to SQL text. All quoting lives here."""
