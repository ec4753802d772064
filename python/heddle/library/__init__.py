"""Functions written in the kernel language.

The compiler finds the builtin "cmath.exp" as `exp` in `_cmath`, and an array's method in `_array`. In this
package every branch on a constant is pruned before it is typed, so a function can test its arguments' types.
Errors and faults are told at the user's call.
"""
