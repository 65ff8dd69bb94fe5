"""What a program needs to show a store to a person: its relations with their rules, and their rows page by page."""
