"""The Python side of locogym's child processes. Importing the package does not import PyTorch."""
