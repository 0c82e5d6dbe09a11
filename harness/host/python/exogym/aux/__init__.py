"""Helpers that submissions import."""
