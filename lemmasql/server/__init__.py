"""One store for many callers: a service, and its two faces, HTTP and MCP."""
