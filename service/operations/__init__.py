"""What the service does, whichever route asks for it."""
