"""How far a reduction's result may vary."""

from enum import IntEnum

__all__ = ["Determinism"]


class Determinism(IntEnum):
    """What a caller needs of a sum of floats, which rounds differently in each order of adding."""

    NOT_GUARANTEED = 0
    RUN_TO_RUN = 1
    GPU_TO_GPU = 2
