"""Finds the small edit that makes a backward pass right. Edits are tried in memory, never in the file."""
