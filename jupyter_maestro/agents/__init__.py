"""Agents: their templates, their loop, their scorers, and one whole run."""
