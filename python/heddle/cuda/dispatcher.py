"""The object that `cuda.jit` makes of a function. Launches themselves never leave C."""

from __future__ import annotations

from heddle import _core, types
from heddle.cuda._options import as_integer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from os import PathLike
    from typing import Any, Self, TextIO

    from heddle.cuda._compiled import Compiled, Target

    Arguments = tuple[types.Type, ...]

# A block of this size fits on a multiprocessor however many registers its kernel takes.
_FORALL_THREADS = 256


class CUDADispatcher(_core.Kernel):
    """A function under `cuda.jit`. Launch it with `kernel[grid, block](...)`, or call it from a kernel.

    A method that takes an optional signature gives, without one, a dict with an answer for each signature.
    """

    __name__: str
    __qualname__: str
    targetoptions: dict[str, Any]
    specializations: dict[Arguments, CUDADispatcher]
    _callable_with: dict[Arguments, types.Signature]  # of a device function

    def __new__(cls, py_func: Any, targetoptions: dict[str, Any]) -> Self:
        self = super().__new__(cls, py_func, **targetoptions)
        self.targetoptions = dict(targetoptions)
        self.specializations = {}
        self._callable_with = {}
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(self, name, getattr(self.py_func, name))
        self.__dict__["__wrapped__"] = self.py_func
        return self

    @property
    def _is_device(self) -> bool:
        return bool(self.targetoptions["device"])

    def __repr__(self) -> str:
        return f"<{'device function' if self._is_device else 'kernel'} {self.py_func.__qualname__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self.py_func.__name__
        if self._is_device:
            raise TypeError(
                f"{name} is a device function, which only a kernel can call\n"
                f"  hint: {name}.py_func is the plain Python function"
            )
        raise ValueError(
            f"Kernel launch configuration was not specified\n  hint: write {name}[blocks, threads](...)"
        )

    def __reduce__(self) -> str | tuple[Any, ...]:
        from heddle import _pickling

        if _pickling.is_importable(self):
            return self.__qualname__
        function = _pickling.portable(self.py_func)
        return _unpickle, (
            _pickling.FORMAT,
            function,
            self.targetoptions,
            self._declared,
            self.extensions,
            self._link,
        )

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def configure(
        self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        """The same as `kernel[griddim, blockdim, stream, sharedmem]`."""
        return self[griddim, blockdim, stream, sharedmem]

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        """A 1-D launch of at least `ntasks` threads, `tpb` to a block. The kernel must check its index."""
        if type(ntasks) is not int:
            if _core.dry_run():  # it may be a symbol, which reading would fix
                return _launch_nothing
            ntasks = _count_of_tasks(ntasks)
        if ntasks < 0:
            raise ValueError(f"Can't create ForAll with negative task count: {ntasks}")
        if ntasks == 0:
            return _launch_nothing
        threads = as_integer(tpb, "tpb") or min((_FORALL_THREADS, *self.targetoptions["launch_bounds"][:1]))
        if threads < 0:
            raise ValueError(f"tpb cannot be negative, got {tpb}")
        return self[-(-ntasks // threads), threads, stream, sharedmem]

    def _extend(self, launcher: _core.Launcher) -> Callable[..., None]:
        """What `kernel[...]` gives in place of `launcher`, if the kernel has extensions."""
        from heddle.cuda.args import _ExtendedLauncher

        return _ExtendedLauncher(launcher)

    def _type(self, signature: types.Signature) -> None:
        if self._is_device:
            self._callable_with[signature.args] = types.Signature(
                self._result_type(signature), signature.args
            )
        else:
            self._add_program(signature)

    def compile(self, sig: Any) -> Compiled:
        """Types the function for one more signature. The machine code waits for a launch to say more."""
        signature = _read_signature(sig, self._is_device)
        if signature.args not in self.overloads:
            if self._frozen:
                raise RuntimeError(f"Compilation disabled: {self.__name__} takes only {self.signatures}")
            self._type(signature)
        return self.overloads[signature.args]

    def export(self, path: str | PathLike[str], signature: Any = None) -> None:
        """Saves the kernel for C programs, which run it with libheddle on a GPU or the CPU.

        `signature` may be left out if the kernel has just one.
        """
        from heddle.cuda._exporting import export

        export(self, path, signature)

    def disable_compile(self, val: bool = True) -> None:
        """Makes launches choose among the present signatures, as if those had been declared."""
        if val and not self.signatures:
            raise RuntimeError(f"{self.__name__} has no signature yet, so it could never be launched")
        self._frozen = val and not self._is_device

    def recompile(self) -> None:
        """Forgets what has been compiled, so that the next launch sees today's globals."""
        only = self.nopython_signatures if self._frozen and not self._declared else []
        self._retire()
        self._callable_with.clear()
        for signature in only:
            self._type(signature)

    def specialize(self, *args: Any) -> CUDADispatcher:
        """A kernel that takes only arguments of the same types as `args`, which may also be the types."""
        if self.specialized:
            raise RuntimeError("Dispatcher already specialized")
        special = CUDADispatcher(self.py_func, self.targetoptions)
        special.extensions.extend(self.extensions)
        special._link = self._link
        if any(isinstance(types._as_type(arg), types.Array) for arg in args if types._is_type(arg)):
            special._add_program(types.Signature(None, args))
        else:
            special._add_program_for(*args)
        special._frozen = True
        return self.specializations.setdefault(special.signatures[0], special)

    @property
    def specialized(self) -> bool:
        """Whether it is a kernel that takes just one signature."""
        return self._frozen and len(self.signatures) == 1

    @property
    def signatures(self) -> list[Arguments]:
        """The types of the arguments that the function has been compiled for, oldest first."""
        for signature in self._declared or ():  # unpickling leaves them for later
            if not self._is_device or signature.args not in self._callable_with:
                self._type(signature)
        return [*self._callable_with, *(arguments.types for arguments in self._argument_types())]

    @property
    def nopython_signatures(self) -> list[types.Signature]:
        return [compiled.signature for compiled in self.overloads.values()]

    @property
    def overloads(self) -> dict[Arguments, Compiled]:
        """What has been compiled, by the types of its arguments."""
        from heddle.cuda._compiled import BySignature, Compiled

        return BySignature((args, Compiled(self, args, index)) for index, args in enumerate(self.signatures))

    def _ask(self, signature: Any, question: Callable[[Compiled], Any]) -> Any:
        from heddle.cuda._compiled import BySignature

        if signature is None:
            return BySignature((args, question(compiled)) for args, compiled in self.overloads.items())
        if self._frozen and signature not in self.overloads:
            raise TypeError(f"{self.__name__} was not declared for {types._as_signature(signature).args}")
        return question(self.compile(signature))

    def inspect_source(self, signature: Any = None, *, target: Target = None) -> Any:
        """The generated C, as of the latest launch. `target` chooses a backend other than the current one."""
        return self._ask(signature, lambda compiled: compiled.inspect_source(target=target))

    def inspect_asm(self, signature: Any = None, *, target: Target = None) -> Any:
        """As `inspect_source`, but gives PTX for the GPU, and the host's assembly for the CPU."""
        return self._ask(signature, lambda compiled: compiled.inspect_asm(target=target))

    def inspect_sass(self, signature: Any = None) -> Any:
        """The GPU's machine code, as CUDA's nvdisasm shows it."""
        if self._is_device:
            raise RuntimeError("Cannot inspect SASS of a device function: it is inlined into each kernel")
        return self._ask(signature, lambda compiled: compiled.inspect_sass())

    def inspect_llvm(self, signature: Any = None) -> Any:
        raise NotImplementedError("heddle generates C, and no LLVM IR\n  hint: use inspect_source()")

    def inspect_types(self, file: TextIO | None = None) -> None:
        """Prints the source for each signature, with the type of each expression."""
        if file is not None and not hasattr(file, "write"):
            raise TypeError(f"inspect_types takes a file to print to, and no signature: got {file!r}")
        for compiled in self.overloads.values():
            compiled.inspect_types(file)

    def _resource(self, signature: Any, name: str) -> Any:
        only = self.signatures[0] if self.specialized and signature is None else signature
        return self._ask(only, lambda compiled: getattr(compiled, name))

    def get_regs_per_thread(self, signature: Any = None) -> Any:
        """This and the next four give a plain number if the kernel is `specialized`."""
        return self._resource(signature, "regs_per_thread")

    def get_const_mem_size(self, signature: Any = None) -> Any:
        return self._resource(signature, "const_mem_size")

    def get_shared_mem_per_block(self, signature: Any = None) -> Any:
        return self._resource(signature, "shared_mem_per_block")

    def get_max_threads_per_block(self, signature: Any = None) -> Any:
        return self._resource(signature, "max_threads_per_block")

    def get_local_mem_per_thread(self, signature: Any = None) -> Any:
        return self._resource(signature, "local_mem_per_thread")


def _count_of_tasks(given: Any) -> int:
    """The shape of an array with one axis serves as its length."""
    count = given[0] if isinstance(given, tuple) and len(given) == 1 else given
    if isinstance(count, float) and count == 0:
        return 0
    if hasattr(count, "__index__") and not getattr(count, "ndim", 0):
        return int(count.__index__())
    raise TypeError(
        f"forall's ntasks must be an integer, got {given!r}\n"
        "  hint: forall launches along one axis, so give it a number of elements, such as a.size"
    )


def _launch_nothing(*args: Any) -> None:
    pass


def _unpickle(
    version: int,
    function: Any,
    options: dict[str, Any],
    declared: tuple[types.Signature, ...] | None,
    extensions: list[Any],
    link: tuple[Any, ...] | None,
) -> CUDADispatcher:
    """Types nothing, since the function's globals may be still to come."""
    from heddle import _pickling

    _pickling.check_format(version)
    dispatcher = CUDADispatcher(function, options)
    dispatcher.extensions.extend(extensions)
    dispatcher._link = link or ()
    if declared:
        dispatcher._declare(declared)
    return dispatcher


def _read_signature(given: Any, device: bool) -> types.Signature:
    try:
        signature = types._as_signature(given)
    except TypeError as error:
        if types._is_type(given):
            raise TypeError(f"{error}\n  hint: put the types in a tuple, as in (float32[:],)") from None
        if isinstance(given, tuple) and any(isinstance(each, (str, types.Signature)) for each in given):
            raise TypeError(f"{error}\n  hint: several signatures go in a list, not a tuple") from None
        raise
    if not device and signature.return_type not in (None, types.void):
        raise TypeError(
            f"CUDA kernel must have void return type, but the signature returns {signature.return_type}\n"
            "  hint: store the result in an array argument, or pass device=True"
        )
    return signature


def _python_function(given: Any) -> Any:
    function = getattr(given, "py_func", None) or given
    if isinstance(function, staticmethod):
        function = function.__func__
    if not isinstance(function, type(_python_function)):
        raise TypeError(f"cuda.jit needs a Python function, got {given!r}")
    return function
