"""Finds mistakes in the manifests that would fail a GPU build, and the edits that correct them. Runs no process."""
