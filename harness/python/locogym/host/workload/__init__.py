"""A user's own model and data; see harness/host/python_workload.cpp."""
