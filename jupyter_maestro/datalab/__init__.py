"""Datasets in, batches over them, and training data out."""
