"""Keeps derived tables right as base tables change, at a cost that follows the change."""
