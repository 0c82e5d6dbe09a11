# The files that the program needs beside it.

locogym_provide(harness/include/locogym include/locogym)
locogym_provide(harness/python/locogym share/locogym/python/locogym)
locogym_provide(strategies share/locogym/strategies)
locogym_provide(results/suites share/locogym/suites)
locogym_provide(results/baselines share/locogym/baselines)
locogym_provide(tests/conformance share/locogym/cases)
locogym_provide(plotting/locogym_plots share/locogym/python/locogym_plots)
