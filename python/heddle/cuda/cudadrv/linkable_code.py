"""Code to link to a kernel, held in memory."""

import os
from typing import Any, ClassVar

from heddle.errors import UnsupportedError


class LinkableCode:
    """`data` is a string, bytes, or a StringIO or BytesIO, which is read when a kernel is compiled."""

    default_name: ClassVar[str]

    def __init__(
        self,
        data: Any,
        name: str | None = None,
        setup_callback: None = None,
        teardown_callback: None = None,
        nrt: bool = False,
    ) -> None:
        if type(self) is LinkableCode:
            raise TypeError("LinkableCode does not say what the code is: use CUSource, PTXSource or Cubin")
        if setup_callback or teardown_callback or nrt:
            raise UnsupportedError("heddle has neither callbacks for linked code nor numba's allocator, nrt")
        if not isinstance(data, (str, bytes, bytearray, memoryview)) and not hasattr(data, "getvalue"):
            raise TypeError(f"{type(self).__name__} takes a string or bytes, not {type(data).__name__}")
        self._data = data
        self.name = name or self.default_name

    @property
    def data(self) -> Any:
        return self._data.getvalue() if hasattr(self._data, "getvalue") else self._data

    @staticmethod
    def _class_for(path: str | os.PathLike[str]) -> "type[LinkableCode]":
        kinds = {os.path.splitext(kind.default_name)[1]: kind for kind in _KINDS}
        suffix = os.path.splitext(path)[1]
        if suffix not in kinds:
            raise RuntimeError(
                f"Don't know how to link {os.fspath(path)!r}: its suffix is none of {[*kinds]}"
            )
        return kinds[suffix]

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> "LinkableCode":
        """The suffix says what kind of code it is."""
        kind = cls._class_for(path)
        with open(path, "rb") as file:
            return kind(file.read(), os.fspath(path))

    @classmethod
    def from_path_or_obj(cls, path_or_obj: "str | os.PathLike[str] | LinkableCode") -> "LinkableCode":
        return path_or_obj if isinstance(path_or_obj, LinkableCode) else cls.from_path(path_or_obj)


class CUSource(LinkableCode):
    default_name = "unnamed.cu"


class PTXSource(LinkableCode):
    default_name = "unnamed.ptx"


class Cubin(LinkableCode):
    default_name = "unnamed.cubin"


class Fatbin(LinkableCode):
    default_name = "unnamed.fatbin"


class Object(LinkableCode):
    default_name = "unnamed.o"


class Archive(LinkableCode):
    default_name = "unnamed.a"


class LTOIR(LinkableCode):
    default_name = "unnamed.ltoir"


# But for the last, in the order of the driver's numbers for them.
_KINDS = (Cubin, PTXSource, Fatbin, Object, Archive, LTOIR, CUSource)
