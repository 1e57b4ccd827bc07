"""Choosing versions that work together on one host."""
