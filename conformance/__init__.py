"""Runs numba-cuda's own tests, unedited, on heddle. docs/development.md says how."""
