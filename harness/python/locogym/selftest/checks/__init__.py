"""One module for each part of the self-test. Each offers `Check`s, and starts nothing by itself."""
