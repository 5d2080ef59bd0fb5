"""Checks of the prerequisites for a build. A failed check has a cause and, where possible, a fix."""
