"""--log: hands a run's curves from the database to another tool; see harness/run/curve_stream.hpp."""
