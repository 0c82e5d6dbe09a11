"""A Python strategy and a Python model, written as a user would write them."""
