"""The parts of cuda.core that heddle does not have. They can be imported and named, and any use raises."""

from typing import Any, NoReturn


def refuse(feature: str, name: str) -> NoReturn:
    raise NotImplementedError(
        f"heddle does not have cuda.core's {feature}, so {name} cannot be used. To keep NVIDIA's cuda.core "
        "beside heddle's other fronts, set HEDDLE_DROP_IN=numba,warp."
    )


class _Absent(type):
    _feature: str

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        refuse(cls._feature, cls.__name__)

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(cls._feature, f"{cls.__name__}.{name}")


def absent(feature: str, name: str) -> Any:
    """What stands for a class, a function or a method."""
    return _Absent(name, (), {"_feature": feature, "__doc__": f"heddle does not have cuda.core's {feature}."})


GraphicsResource = absent("graphics interop", "GraphicsResource")
