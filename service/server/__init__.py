"""gunicorn, and what stands between its event loop and the Flask app."""
