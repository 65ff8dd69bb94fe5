"""Rule libraries that `use` loads, and the examples."""
