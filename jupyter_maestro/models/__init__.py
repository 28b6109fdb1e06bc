"""Model providers, and what surrounds a request to one: retries, rate limits and cost."""
