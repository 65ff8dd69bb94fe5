"""What an editor asks of rule files, which may be unsaved and have errors. `Project` is the way in."""
