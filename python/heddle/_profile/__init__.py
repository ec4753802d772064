"""`heddle.profile` and `heddle profile`. The runtime counts and times the launches; this makes the report."""
