"""`maestro.toml`: its schema, and reading it together with the user's profile."""
