"""Sandboxes. A backend only starts the guest in one, and hands back a byte stream to it."""
