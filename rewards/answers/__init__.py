"""Compare short answers. `match.difference` is the way in."""
