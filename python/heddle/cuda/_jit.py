"""The decorator `cuda.jit`."""

from __future__ import annotations

from heddle import types
from heddle.cuda import _options
from heddle.cuda.dispatcher import CUDADispatcher, _python_function, _read_signature

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, overload

if TYPE_CHECKING:

    @overload
    def jit(func_or_sig: Callable[..., Any], *args: Any, **options: Any) -> CUDADispatcher: ...
    @overload
    def jit(func_or_sig: object = None, *args: Any, **options: Any) -> Callable[[Any], CUDADispatcher]: ...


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
    shared_memory_carveout: int | str | None = None,
    *,
    extensions: Iterable[Any] = (),
    **others: Any,
) -> Any:
    """Makes a kernel of a function, or with `device=True` a function for kernels to call.

    With no signature it is compiled at the first launch with each list of argument types. With a signature,
    or a list of them, it is typed now and takes no other arguments; numbers are converted to fit.

    `debug` makes exceptions, and division by zero, raise at the launch, which then waits for the kernel.
    `check` looks for indices out of bounds, and on the CPU for races, uninitialised memory and skipped
    barriers; it follows HEDDLE_CHECK unless it is given. "allow-global-races" makes every check but that one.
    `opt=False` turns optimisation off. `fastmath` allows quicker and less exact float32 arithmetic.
    `weak_floats` types Python's numbers as NumPy 2 does, so that `0.5 * x` is float32 if `x` is. Unless it is
    given, a kernel follows HEDDLE_WEAK_FLOATS, and a device function follows its caller.
    `fma=False` rounds every product before it is added. `lineinfo` lets profilers show the Python lines.
    `launch_bounds`, `max_registers` and `shared_memory_carveout` tune a GPU's occupancy.
    `link` names the code that holds the functions of `declare_device`.

    Every call is inlined and every binary is cached, so `inline`, `forceinline`, `lto` and `cache` change
    nothing.
    """
    links: tuple[Any, ...] = ()
    if link:
        from heddle.cuda._linking import read_links

        links = read_links(link)
    options = _options.read(
        device=device,
        debug=debug,
        opt=opt,
        lineinfo=lineinfo,
        launch_bounds=launch_bounds,
        shared_memory_carveout=shared_memory_carveout,
        **others,
    )
    is_bare = isinstance(func_or_sig, staticmethod) or (
        callable(func_or_sig) and not types._is_type(func_or_sig)
    )
    given = [] if is_bare or func_or_sig is None else func_or_sig
    signatures = tuple(
        _read_signature(each, device) for each in (given if isinstance(given, list) else [given])
    )

    def decorate(function: Any) -> CUDADispatcher:
        dispatcher = CUDADispatcher(_python_function(function), options)
        dispatcher.extensions.extend(extensions)
        dispatcher._link = links
        if signatures:
            dispatcher._declare(signatures)
            for signature in signatures:
                dispatcher._type(signature)
        return dispatcher

    return decorate(func_or_sig) if is_bare else decorate
