"""The checks of `locogym selftest`; docs/selftest.md is the manual.

They drive the program as a user would. Only `pytorch/` and `samples/` import PyTorch, in processes of their
own, so a device that crashes or hangs cannot take the report with it.
"""
