"""The language server. It turns the messages of the Language Server Protocol into calls of a `lemmasql.Project`."""
