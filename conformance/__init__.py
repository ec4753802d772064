"""Runs numba-cuda's and Warp's own tests, unedited, on heddle. docs/development.md says how."""
