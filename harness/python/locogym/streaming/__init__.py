"""--log: follows a run in the database, and hands its curves to another tool; see harness/run/curve_stream.hpp."""
