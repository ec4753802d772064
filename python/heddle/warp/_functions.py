"""`wp.kernel` and `wp.func`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import FrameType, FunctionType
from typing import Any

from heddle import _core
from heddle.library._warp.primitives import Dialect
from heddle.warp import config
from heddle.warp._annotations import described, evaluated, is_reference, read_annotations
from heddle.warp._arrays import array
from heddle.warp._modules import DEFAULT_OPTIONS, Module, get_module, renew_all_kernels
from heddle.warp._options import review, warn
from heddle.warp._static import for_compiler
from heddle.warp._types import capsule_of, type_of

_MOST_REFERENCES = 64
# A kernel's options that bear only on its speed in Warp.
_TUNING = (
    "cluster_dim",
    "cuda_max_registers",
    "enable_cuda_smem_spilling",
    "grid_stride",
    "launch_bounds",
)


def _parameters(function: Any) -> tuple[str, ...]:
    if not isinstance(function, FunctionType):
        raise TypeError(f"wp.kernel and wp.func take a Python function, not {function!r}")
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


class Kernel:
    """A function for wp.launch. It is compiled at its first launch with each list of types."""

    __slots__ = ("__dict__", "__weakref__", "_plan")

    def __init__(
        self,
        func: Any,
        key: str | None = None,
        options: Any = None,
        module: Any = None,
        code_transformers: Sequence[Any] | None = None,
        source: str | None = None,
        **unknown: Any,
    ) -> None:
        """`source` stands for the function's own text, and each ast.NodeTransformer rewrites that in turn."""
        if isinstance(options, Module) or isinstance(module, dict):  # Warp's order of the two
            options, module = module, options
        review("wp.Kernel", unknown, ("key", "module", "options", "code_transformers", "source"))
        review("wp.Kernel", options or {}, (*DEFAULT_OPTIONS, *_TUNING))
        self._prepare(func, key, options, module, sys._getframe(1), code_transformers or (), source)

    def _prepare(
        self,
        function: Any,
        key: str | None,
        options: Any,
        module: Any,
        frame: FrameType,
        transformers: Sequence[Any] = (),
        source: str | None = None,
    ) -> None:
        names = _parameters(function)
        if function.__code__.co_kwonlyargcount:
            raise TypeError(
                f"a launch passes arguments in order, so {function.__name__} cannot need keywords"
            )
        kinds = read_annotations(function, frame, strict=True)
        self.func, self.key = function, key or function.__name__
        self.__name__, self.__qualname__ = function.__name__, function.__qualname__
        self.__module__, self.__doc__ = function.__module__, function.__doc__
        module = Module(self.key) if module == "unique" else module
        name = module if isinstance(module, str) else function.__module__
        self.module = module if isinstance(module, Module) else get_module(name)
        self._kinds, self._own_options = {name: kinds.get(name, Any) for name in names}, options or {}
        self._compiled = for_compiler(function, transformers, source)
        self._renew()

    def _renew(self) -> None:
        self.options = self.module.options | self._own_options
        self._compiled._heddle_warp = Dialect(takes_dim=True, verifies_floats=config.verify_fp)
        core = _core.Kernel(
            self._compiled,
            debug=(self.options["mode"] or config.mode) == "debug",
            fastmath=self.options["fast_math"],
            deterministic=bool(self.options["deterministic"] or config.deterministic),
            fma=self.options["fuse_fp"],
            lineinfo=self.options["lineinfo"] or config.lineinfo,
        )
        types = tuple(map(capsule_of, self._kinds.values()))
        self._plan = (core, self.key, types, tuple(self._kinds), self.func.__defaults__ or ())
        self.module._kernels.add(self)

    @property
    def _enables_backward(self) -> bool:
        return bool(self.options["enable_backward"])

    def __repr__(self) -> str:
        return f"<Warp kernel {self.key}>"

    def __reduce__(self) -> str:
        return str(self.__qualname__)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise RuntimeError(f"{self.key} is a kernel: run it with wp.launch")


def kernel(
    f: Any = None,
    *,
    name: str | None = None,
    module: Any = None,
    module_options: Any = None,
    enable_backward: bool | None = None,
    **tuning: Any,
) -> Any:
    """Makes a kernel of a function whose parameters are annotated with Warp's types."""
    if (abi := tuning.pop("entry_point_abi", None)) not in (None, "warp"):
        warn(f"wp.kernel ignores entry_point_abi={abi!r}: only wp.launch can run the kernel")
    review("wp.kernel", tuning, ("name", "module", "module_options", "enable_backward", *_TUNING))
    review("`module_options`", module_options or {}, DEFAULT_OPTIONS)
    options = dict(module_options or {})
    if enable_backward is not None:
        options["enable_backward"] = enable_backward

    def decorate(function: Any, depth: int = 1) -> Kernel:
        made = Kernel.__new__(Kernel)
        made._prepare(function, name, options, module, sys._getframe(depth))
        return made

    return decorate if f is None else decorate(f, 2)


def overload(kernel: Any, arg_types: Any = None) -> Kernel:
    """A generic kernel with these types, in a list or by name. No launch needs this."""
    if isinstance(kernel, FunctionType):  # a stub, which stands for the kernel of its name
        frame = sys._getframe(1)
        kernel = frame.f_locals.get(kernel.__name__, frame.f_globals.get(kernel.__name__))
    if not isinstance(kernel, Kernel):
        raise TypeError("wp.overload needs a kernel, or a stub with a kernel's name")
    if arg_types is None:
        return kernel
    given = arg_types if isinstance(arg_types, dict) else dict(zip(kernel._kinds, arg_types, strict=True))
    made = Kernel.__new__(Kernel)
    vars(made).update(vars(kernel))
    made._kinds = {n: described(given[n]) if n in given else kind for n, kind in kernel._kinds.items()}
    made._renew()
    return made


class Function:
    """A function for kernels of any front, with its overloads. Called from Python, it is interpreted."""

    def __init__(self, func: Any, frame: FrameType, name: str | None = None) -> None:
        names = _parameters(func)
        kinds = read_annotations(func, frame, strict=False)
        changed = [names.index(n) for n, given in evaluated(func, frame).items() if is_reference(given)]
        if max(changed, default=0) >= _MOST_REFERENCES:
            raise TypeError(f"only the first {_MOST_REFERENCES} parameters can be a wp.ref")
        functools.update_wrapper(self, func)
        self.func, self.key = func, name or func.__name__
        self._types = tuple(capsule_of(kinds.get(name, Any)) for name in names)

        earlier = frame.f_locals.get(func.__name__)
        same_name = isinstance(earlier, Function) and earlier.func.__qualname__ == func.__qualname__
        self._earlier: Function | None = earlier if same_name else None
        while self._earlier and self._earlier._types == self._types:
            self._earlier = self._earlier._earlier
        self.py_func = for_compiler(func)
        self.py_func._heddle_warp = Dialect(
            self._types, sum(1 << index for index in changed), self._earlier and self._earlier.py_func
        )
        if same_name and frame.f_locals is frame.f_globals:
            get_module(func.__module__).mark_modified()
            if earlier and earlier._has_overload(self._types):  # a cell runs again, or a module is reloaded
                renew_all_kernels()

    def _has_overload(self, types: tuple[object, ...]) -> bool:
        return self._types == types or bool(self._earlier and self._earlier._has_overload(types))

    def __repr__(self) -> str:
        return f"<Warp function {self.key}>"

    def _takes(self, args: tuple[Any, ...], count: int) -> bool:
        if not len(self._types) - len(self.func.__defaults__ or ()) <= count <= len(self._types):
            return False
        given = (capsule_of(arg if isinstance(arg, array) else type_of(arg)) for arg in args)
        return all(map(_core._warp_type_matches, self._types, given))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        chosen: Function | None = self
        while self._earlier and chosen and not chosen._takes(args, len(args) + len(kwargs)):
            chosen = chosen._earlier
        if chosen is None:
            raise TypeError(f"no overload of {self.key} takes {tuple(type(arg).__name__ for arg in args)}")
        return chosen.func(*args, **kwargs)


def func(
    f: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    module: Any = None,
    inline: bool | None = None,
) -> Any:
    """Makes a function for kernels to call. Several of one name, in one scope, are its overloads."""
    if f is None:
        return lambda function: Function(function, sys._getframe(1), name)
    return Function(f, sys._getframe(1), name)


def constant(x: Any) -> Any:
    """Its argument: a kernel takes any global as a constant."""
    return x
