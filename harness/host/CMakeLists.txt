# Adds to the library locogym_host, which the folder above defines.
