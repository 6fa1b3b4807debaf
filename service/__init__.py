"""The HTTP service, its store, its training jobs and the command line."""
