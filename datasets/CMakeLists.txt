# Adds to the plugin `workloads`, which the top folder defines.
