"""Turns tables into JSON Lines, and text into tokens."""
