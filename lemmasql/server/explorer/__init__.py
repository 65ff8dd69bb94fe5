"""The explorer: pages in `static/`, and the routes that answer them from the public API."""
