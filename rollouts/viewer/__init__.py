"""A local, read-only web page for a run."""
