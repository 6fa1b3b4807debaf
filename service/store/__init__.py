"""Everything that is kept: one SQLite or PostgreSQL database."""
