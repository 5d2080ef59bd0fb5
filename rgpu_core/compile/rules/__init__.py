"""Compiles GPU sources in other languages with the commands that their rules define."""
