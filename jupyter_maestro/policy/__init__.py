"""What may run, who says so, and what must stay secret."""
