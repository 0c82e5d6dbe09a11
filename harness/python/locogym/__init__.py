"""The Python side of locogym: `host` runs users' files, `prepare` tokenizes, `exogym` has EXO Gym's names."""
