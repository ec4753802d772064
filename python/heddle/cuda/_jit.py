"""`cuda.jit`, and the object that it makes of a function. Launches themselves never leave C."""

from __future__ import annotations

from heddle import _core, types
from heddle.errors import UnsupportedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, Literal, overload

    Target = Literal["gpu", "cpu"] | None

# A block of this size fits on a multiprocessor however many registers its kernel takes.
_FORALL_THREADS = 256

# numba's options that only tune its own compiler or the occupancy, and so cannot change a result.
_TUNING_OPTIONS = frozenset({"max_registers", "shared_memory_carveout", "nopython", "nogil"})


class Dispatcher(_core.Kernel):
    """A function under `cuda.jit`. Launch it with `kernel[grid, block](...)`, or call it from a kernel."""

    __name__: str
    __qualname__: str
    _device = False

    def __repr__(self) -> str:
        return f"<{'device function' if self._device else 'kernel'} {self.py_func.__qualname__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self.py_func.__name__
        if self._device:
            raise TypeError(
                f"{name} is a device function, which only a kernel can call\n"
                f"  hint: {name}.py_func is the plain Python function"
            )
        raise ValueError(
            f"Kernel launch configuration was not specified\n  hint: write {name}[blocks, threads](...)"
        )

    def configure(
        self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        """The same as `kernel[griddim, blockdim, stream, sharedmem]`."""
        return self[griddim, blockdim, stream, sharedmem]

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        """A 1-D launch of at least `ntasks` threads, `tpb` to a block. The kernel must check its index."""
        if ntasks < 0:
            raise ValueError(f"Can't create ForAll with negative task count: {ntasks}")
        if ntasks == 0:
            return _launch_nothing
        threads = _as_integer(tpb, "tpb") or _FORALL_THREADS
        if threads < 0:
            raise ValueError(f"tpb cannot be negative, got {tpb}")
        return self[-(-_as_integer(ntasks, "ntasks") // threads), threads, stream, sharedmem]

    @property
    def signatures(self) -> list[tuple[types.Type, ...]]:
        """The types of the arguments that the function has been compiled for, oldest first."""
        if self._device and self._declared:
            return [signature.args for signature in self._declared]
        return self._launchable()

    def inspect_source(self, signature: Any = None, *, target: Target = None) -> Any:
        """The generated C for one signature; without one, a dict that has it for each.

        It is the text of the latest launch. `target` chooses a backend other than the current one.
        """
        return self._inspect(signature, target, assembly=False)

    def inspect_asm(self, signature: Any = None, *, target: Target = None) -> Any:
        """As `inspect_source`, but gives PTX for the GPU, and the host's assembly for the CPU."""
        return self._inspect(signature, target, assembly=True)

    def _launchable(self) -> list[tuple[types.Type, ...]]:
        return [arguments.types for arguments in self._argument_types()]

    def _inspect(self, signature: Any, target: Target, assembly: bool) -> str | dict[Any, str]:
        if target not in (None, "gpu", "cpu"):
            raise ValueError(f"target must be 'gpu', 'cpu' or None, got {target!r}")
        gpu = None if target is None else target == "gpu"
        if signature is None:
            return {args: self._text(index, gpu, assembly) for index, args in enumerate(self._launchable())}
        # A launch has no use for `readonly`, so programs do not record it.
        wanted = types.Signature(None, map(_writable, types._as_signature(signature).args))
        if wanted.args not in self._launchable():
            if self._declared and not self._device:
                raise TypeError(f"{self.py_func.__name__} was not declared for {wanted.args}")
            self._add_program(wanted)
        return self._text(self._launchable().index(wanted.args), gpu, assembly)


def _launch_nothing(*args: Any) -> None:
    pass


def _as_integer(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    return int(value.__index__())


def _writable(type_: types.Type) -> types.Type:
    if isinstance(type_, types.Array):
        return types.Array(type_.dtype, type_.ndim, type_.layout, aligned=type_.aligned)
    return types.Tuple(map(_writable, type_)) if isinstance(type_, types.Tuple) else type_


def _read_signatures(given: Any, device: bool) -> tuple[types.Signature, ...]:
    signatures = tuple(map(types._as_signature, given if isinstance(given, list) else [given]))
    for signature in signatures:
        if not device and signature.return_type not in (None, types.void):
            raise TypeError(
                f"CUDA kernel must have void return type, but the signature returns {signature.return_type}\n"
                "  hint: store the result in an array argument, or pass device=True"
            )
    return signatures


def _check_options(link: Iterable[Any] | None, others: dict[str, Any]) -> None:
    if link:
        raise UnsupportedError("cuda.jit does not support link=\n  hint: write the function in Python")
    if others.pop("boundscheck", False):
        raise UnsupportedError("cuda.jit does not support boundscheck=True\n  hint: use `assert`")
    for name in others.keys() - _TUNING_OPTIONS:
        raise TypeError(f"jit() got an unexpected keyword argument {name!r}")


def _allows_approximation(fastmath: bool | Iterable[str] | dict[str, bool]) -> bool:
    """numba also takes LLVM's flags. Our one switch is thrown only by the flag that permits everything."""
    if isinstance(fastmath, dict):
        return bool(fastmath.get("fast"))
    return "fast" in fastmath if isinstance(fastmath, (set, frozenset)) else bool(fastmath)


def _python_function(given: Any) -> Any:
    function = getattr(given, "py_func", None) or given
    if isinstance(function, staticmethod):
        function = function.__func__
    if not isinstance(function, type(_python_function)):
        raise TypeError(f"cuda.jit needs a Python function, got {given!r}")
    return function


def _is_function(value: Any) -> bool:
    return callable(value) and not types._is_type(value)


if TYPE_CHECKING:

    @overload
    def jit(func_or_sig: Callable[..., Any], *args: Any, **options: Any) -> Dispatcher: ...
    @overload
    def jit(func_or_sig: object = None, *args: Any, **options: Any) -> Callable[[Any], Dispatcher]: ...


def jit(
    func_or_sig: Any = None,
    device: bool = False,
    inline: bool | str = "never",
    forceinline: bool = False,
    link: Iterable[Any] | None = None,
    debug: bool | None = None,
    opt: bool | None = None,
    lineinfo: bool = False,
    cache: bool = False,
    launch_bounds: int | tuple[int, ...] | None = None,
    lto: bool | None = None,
    *,
    fastmath: bool | Iterable[str] | dict[str, bool] = False,
    fma: bool = True,
    **others: Any,
) -> Any:
    """Makes a kernel of a function, or with `device=True` a function for kernels to call.

    With no signature it is compiled at the first launch with each list of argument types. With a signature,
    or a list of them, it is typed now and takes no other arguments; numbers are converted to fit.

    `debug` makes exceptions, and division by zero, raise at the launch, which then waits for the kernel.
    `opt=False` turns optimisation off. `fastmath` allows quicker and less exact float32 arithmetic.
    `fma=False` rounds every product before it is added. `lineinfo` lets profilers show the Python lines.

    Every call is inlined and every binary is cached, so `inline`, `forceinline`, `lto` and `cache` change
    nothing. Nor does `launch_bounds`.
    """
    _check_options(link, others)
    is_bare = _is_function(func_or_sig)
    signatures = () if is_bare or func_or_sig is None else _read_signatures(func_or_sig, device)

    def decorate(given: Any) -> Dispatcher:
        function = _python_function(given)
        dispatcher = Dispatcher(
            function,
            debug=bool(debug),
            opt=opt is None or opt,
            fastmath=_allows_approximation(fastmath),
            lineinfo=lineinfo,
            fma=fma,
        )
        dispatcher._device = bool(device)
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(dispatcher, name, getattr(function, name))
        dispatcher.__dict__["__wrapped__"] = function
        if signatures:
            dispatcher._declare(signatures, device)
        return dispatcher

    return decorate(func_or_sig) if is_bare else decorate
