"""`kernel.export`: a kernel as a file for C programs. src/export has the format."""

import os
from typing import Any

from heddle import types
from heddle.cuda.dispatcher import CUDADispatcher, _read_signature


def _only_signature(kernel: CUDADispatcher) -> types.Signature:
    known = kernel.nopython_signatures
    if len(known) != 1:
        raise TypeError(
            f"export() needs a signature, since {kernel.__name__} has {len(known) or 'none'}\n"
            '  hint: write export(path, "(float32, float32[::1])")'
        )
    return known[0]


def _replace(path: str, contents: bytes) -> None:
    """A write that fails leaves the earlier file whole."""
    draft = os.path.join(os.path.dirname(path), f".heddle-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            file.write(contents)
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def export(kernel: CUDADispatcher, path: str | os.PathLike[str], signature: Any) -> None:
    if kernel._is_device:
        raise TypeError(f"{kernel.__name__} is a device function, and only a kernel can be exported")
    if kernel.extensions:
        raise TypeError(f"cannot export {kernel.__name__}: its extensions need Python")
    target = os.path.realpath(os.fsdecode(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"cannot export to {target}, which is not a regular file")
    # A copy, so that the kernel gains no signature, and the checker stays out of the file.
    plain = CUDADispatcher(kernel.py_func, kernel.targetoptions | {"check": False})
    plain._link = kernel._link
    chosen = _only_signature(kernel) if signature is None else _read_signature(signature, False)
    _replace(target, plain._file(chosen))
