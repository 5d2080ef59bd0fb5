"""Infers the capabilities and extensions that a module requires, and checks them against the variant's policy."""
