"""Ufuncs and gufuncs. A call runs in C, which comes here only for types that are new, and for errors."""
