"""gunicorn, and the bridge from its event loop to the Flask app."""
