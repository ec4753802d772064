"""Cooperative groups: the threads of a whole grid can wait for each other."""

from heddle.cuda._intrinsics import _Intrinsic

this_grid = _Intrinsic(
    "cg.this_grid",
    "this_grid(): the grid group, whose sync() waits for every thread. It makes the launch cooperative.",
)
