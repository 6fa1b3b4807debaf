"""HTTP plumbing that every route shares, and the gunicorn server."""
