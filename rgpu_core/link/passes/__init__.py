"""The link passes. A pass is one function that takes an indexed module and returns a module."""
