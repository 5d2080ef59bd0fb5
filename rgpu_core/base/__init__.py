"""Errors, diagnostics, jobs, processes and files: what every stage uses."""
