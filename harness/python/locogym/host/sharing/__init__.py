"""Many nodes in one interpreter, inside the run's own process; see harness/host/extension/interpreter.cpp."""
