"""The plain PyTorch that locogym is timed beside. It uses nothing of locogym."""
