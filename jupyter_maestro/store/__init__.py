"""The record: one SQLite database, and content-addressed files beside it."""
