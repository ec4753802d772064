"""The object that `vectorize` and `guvectorize` make of a function."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CellType, CodeType, FunctionType
from typing import Any, Self

import numpy as np

from heddle import _core, types
from heddle._ufunc import extrema, resolution, unwritten, weak
from heddle._ufunc import layout as layouts
from heddle._ufunc.layout import Layout
from heddle._ufunc.resolution import DType, Operand, Overload
from heddle.cuda.dispatcher import CUDADispatcher
from heddle.cuda.np.numpy_support import as_dtype, from_dtype
from heddle.errors import TypingError

# As src/python/ufunc/ufunc.h counts them.
HOST_THREADS = {"cuda": 0, "cpu": 1, "parallel": -1}
_MOST_WIDENINGS = 4

_STRICT_CASTINGS = ("no", "equiv", "safe")

# The members of an `hd_py_ufunc_binding`: `loop`, `dtypes`, `shaped`, and for some reductions `finish`.
Binding = tuple[_core.Loop, tuple[DType, ...], bool] | tuple[_core.Loop, tuple[DType, ...], bool, _core.Loop]


class Ufunc(_core.Ufunc):
    """Call it as a NumPy ufunc, with arrays of any kind."""

    __name__: str
    __qualname__: str
    py_func: Any
    target: str
    identity: Any
    _layout: Layout
    _reorderable: bool
    _function: CUDADispatcher
    _heddle_function: CUDADispatcher  # what a kernel calls
    _declared: tuple[types.Signature, ...]
    _overloads: list[Overload]
    _loops: dict[tuple[Any, ...], _core.Loop]
    _first_read: dict[tuple[DType, ...], dict[Any, Any]]  # by family: the globals and arrays that were named
    _row_ufuncs: dict[tuple[str, tuple[DType, ...]], "Ufunc"]  # the gufuncs of folds.py
    _totals: dict[tuple[DType | None, ...], tuple[DType, bool, bool]]  # the answers of folds.find_total

    def __new__(
        cls,
        function: Any,
        signatures: tuple[types.Signature, ...],
        layout: str | None,
        target: str,
        identity: Any,
        options: dict[str, Any],
        link: tuple[Any, ...] = (),
    ) -> Self:
        count = len(signatures[0].args) if signatures else function.__code__.co_argcount
        parsed = layouts.elementwise(count) if layout is None else layouts.parse(layout)
        if max(len(parsed.dimensions), len(parsed.cores)) > np.iinfo(np.uint8).max or not count:
            raise TypeError(
                f"{function.__name__} must have from 1 to 31 parameters, each of which is an operand"
            )
        self = super().__new__(
            cls,
            parsed.output_count,
            bytes(map(len, parsed.cores)),
            bytes(parsed.dimensions),
            parsed.lengths,
            sum(name.endswith("?") << at for at, name in enumerate(parsed.names)),
            layout is not None,
            HOST_THREADS[target],
            options["debug"] or bool(options.get("check")),
        )
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(self, name, getattr(function, name))
        self.py_func = self.__dict__["__wrapped__"] = function
        self.target = target
        self._reorderable = identity is not None
        self.identity = None if isinstance(identity, str) else identity
        self._layout = parsed
        self._function = CUDADispatcher(_frozen(function) if signatures else function, options)
        self._declared = signatures
        self._loops = {}
        self._first_read = {}
        self._row_ufuncs, self._totals = {}, {}
        self._function._link = link
        self._overloads = [self._declare(signature) for signature in signatures]
        self._heddle_function = CUDADispatcher(self._function.py_func, options)
        self._heddle_function._link = link
        if signatures and layout is None:
            self._heddle_function._declare(tuple(each.signature for each in self._overloads))
        return self

    @property
    def nin(self) -> int:
        return self.nargs - self.nout

    @property
    def nout(self) -> int:
        return self._layout.output_count

    @property
    def nargs(self) -> int:
        return len(self._layout.cores)

    @property
    def signature(self) -> str | None:
        """The core dimensions of a gufunc."""
        return self._layout.text

    @property
    def ntypes(self) -> int:
        return len(self._overloads)

    def __repr__(self) -> str:
        return f"<{'ufunc' if self.signature is None else 'gufunc'} {self.__qualname__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        from heddle import _pickling

        if _pickling.is_importable(self):
            return self.__qualname__
        function = _pickling.portable(self._function.py_func)
        identity = "reorderable" if self._reorderable and self.identity is None else self.identity
        rest = self._declared, self.signature, self.target, identity, self._function.targetoptions
        link = (self._function._link,) if self._function._link else ()
        return _unpickle, (_pickling.FORMAT, function, *rest, *link)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    # NumPy's methods that take several steps

    def accumulate(
        self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None, *, stream: Any = 0
    ) -> Any:
        """The running totals along an axis, as in NumPy."""
        from heddle._ufunc import methods, overrides

        if overrides.is_overridden(array, out):
            return overrides.offer(self, "accumulate", (array,), out, {"axis": axis, "dtype": dtype})
        return methods.accumulate(self, array, axis, dtype, out, stream)

    def reduceat(
        self, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None, *, stream: Any = 0
    ) -> Any:
        """The totals along an axis from each of `indices` to the next, as in NumPy."""
        from heddle._ufunc import methods

        return methods.reduceat(self, array, indices, axis, dtype, out, stream)

    def at(self, a: Any, indices: Any, b: Any = None, /, *, stream: Any = 0) -> None:
        """Does `a[indices] = f(a[indices], b)`, but an element that is picked twice is updated twice."""
        from heddle._ufunc import updates

        updates.at(self, a, indices, b, stream)

    def _reduce_masked(
        self,
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
        *,
        stream: Any = 0,
    ) -> Any:
        from heddle._ufunc import methods

        return methods.reduce_masked(self, array, axis, dtype, out, keepdims, initial, where, stream)

    # Typing

    def _declare(self, signature: types.Signature) -> Overload:
        """Types the function now, so that its errors show where it is defined."""
        expected = self.nin if self.signature is None else self.nargs
        if len(signature.args) != expected:
            source = "the first signature" if self.signature is None else f"the layout {self.signature!r}"
            raise TypeError(
                f"the signature {signature} has {len(signature.args)} arguments, but {source} has {expected}"
            )
        cores = self._layout.cores[self.nout :] + self._layout.cores[: self.nout]
        for at, parameter in enumerate(signature.args):
            self._check_parameter(signature, at, parameter, len(cores[at]))
        overload = self._overload(signature)
        self._loop(overload, overload.outputs + overload.inputs, False, (2,) * len(self._layout.names))
        return overload

    def _check_parameter(self, signature: types.Signature, at: int, parameter: types.Type, axes: int) -> None:
        given = parameter.ndim if isinstance(parameter, types.Array) else None
        if self.signature is None and given is not None:
            raise TypeError(
                f"vectorize passes single elements, but the signature {signature} has an array\n"
                "  hint: to take whole rows, use guvectorize"
            )
        if given not in ((axes,) if axes else (0, 1) if at >= self.nin else (None, 0, 1)):
            raise TypeError(
                f"argument {at + 1} of the signature {signature} must be an array with {axes or 1} "
                f"{'axes' if axes > 1 else 'axis'}, to fit the layout {self.signature!r}"
            )

    def _overload(self, signature: types.Signature, family: tuple[DType, ...] | None = None) -> Overload:
        dtypes = tuple(_element_dtype(each) for each in signature.args)
        if family is None:
            family = () if self._declared else dtypes[: self.nin]
        if self.signature is not None:
            return Overload(signature, dtypes[: self.nin], dtypes[self.nin :], family)
        with self._frozen_values(family) as frozen:
            result = signature.return_type or _core._infer_result(self._function, signature, frozen)
        return Overload(types.Signature(result, signature.args), dtypes, (_element_dtype(result),), family)

    @contextmanager
    def _frozen_values(self, family: tuple[DType, ...]) -> Iterator[dict[Any, Any]]:
        """A first typing that fails freezes nothing, since the user may go on to mend a global."""
        frozen = self._first_read.get(family) or {}
        yield frozen
        self._first_read[family] = frozen

    def _loop(
        self, overload: Overload, dtypes: tuple[DType, ...], masked: bool, lengths: tuple[int, ...]
    ) -> tuple[_core.Loop, bool]:
        """Also says whether the function needs the lengths as constants, as it does for a local array."""
        layout = self._layout
        cores = layout.cores + ((),) * masked
        arrays = [
            types.Array(from_dtype(dtype), len(core), "A") for dtype, core in zip(dtypes, cores, strict=True)
        ]

        def typed(known: tuple[int | None, ...]) -> _core.Loop:
            key = overload.signature, overload.family, dtypes, known
            if key not in self._loops:
                operands = types.Signature(None, arrays)
                with self._frozen_values(overload.family) as frozen:
                    self._loops[key] = _core.Loop(
                        self._function,
                        overload.signature,
                        operands,
                        self.nout,
                        layout.dimensions,
                        known,
                        masked,
                        self.target != "cuda",
                        frozen,
                    )
            return self._loops[key]

        try:
            return typed(layout.lengths), False
        except TypingError:
            if None not in layout.lengths:
                raise
        return typed(
            tuple(
                given if fixed is None else fixed
                for given, fixed in zip(lengths, layout.lengths, strict=True)
            )
        ), True

    def _bind(
        self,
        key: tuple[tuple[Any, int, int], ...],
        dtype: DType | None,
        casting: Any,
        lengths: tuple[int, ...],
    ) -> Binding:
        """The loop for a call, and the dtype that it needs each operand in."""
        operands = [self._read_operand(at, *each) for at, each in enumerate(key)]
        outputs = [None if each.origin == resolution.ABSENT else each.dtype for each in operands[: self.nout]]
        dtype = None if dtype is None else self._read_operand(-1, dtype, resolution.ABSENT).dtype
        casting = casting or "same_kind"
        if len(key) < self.nargs:
            return self._bind_reduction(operands[1], outputs[0], dtype)
        inputs, masks = operands[self.nout : self.nargs], operands[self.nargs :]
        if masks and masks[0].dtype != bool:
            raise TypeError(self._complaint(self.nargs, f"must hold bools, not {masks[0]}"))

        def bind(overload: Overload) -> tuple[_core.Loop, tuple[DType, ...], bool]:
            dtypes = self._working_dtypes(overload, inputs, outputs, casting) + tuple(m.dtype for m in masks)
            loop, shaped = self._loop(overload, dtypes, bool(masks), lengths)
            return loop, dtypes, shaped

        failures = []
        for candidate in self._candidates(inputs, outputs, dtype, casting):
            try:
                overload = candidate if isinstance(candidate, Overload) else self._overload(candidate)
                if dtype is not None and not self._declared and self.signature is None:
                    self._check_kind(overload, casting)
                if not self._declared:
                    overload = self._with_exact_numbers(overload, inputs, dtype, lambda each: bind(each)[0])
                binding = bind(overload)
            except TypingError as error:
                failures.append(error)
                continue
            self._warn_of_casts(overload, inputs, dtype, casting)
            self._warn_of_unwritten_outputs(binding[0].written)
            return binding
        raise failures[-1].with_traceback(None)

    def _with_exact_numbers(
        self,
        guess: Overload,
        inputs: list[Operand],
        dtype: DType | None,
        typed: Callable[[Overload], _core.Loop],
    ) -> Overload:
        """Gives Python numbers the types that weak.py chooses. A float result keeps its guessed type."""

        def taking(dtypes: tuple[DType, ...]) -> Overload:
            if dtypes == guess.inputs:
                return guess
            parameters = list(guess.signature.args)
            for at, each in enumerate(dtypes):
                parameters[at] = parameters[at] if each == guess.inputs[at] else from_dtype(each)
            exact = self._overload(types.Signature(None, parameters), guess.family)
            if self.signature is not None:
                return exact
            if dtype is None and not all(map(resolution.is_inexact, exact.outputs + guess.outputs)):
                return exact
            return self._overload(types.Signature(guess.signature.return_type, parameters), guess.family)

        chosen = weak.exact_types(inputs, guess.inputs, self.nout, lambda dtypes: typed(taking(dtypes)))
        overload = taking(chosen)
        for at, each in enumerate(inputs, self.nout):
            is_rounded = each.is_too_long and chosen[at - self.nout] == np.float64
            if is_rounded and typed(overload).weak_uses(1 << at)[0]:
                self._warn(at, "is an int that no int64 holds, so the function gets it rounded to a float64")
        return overload

    def _check_kind(self, overload: Overload, casting: Any) -> None:
        """`dtype` may narrow the result, but only an unsafe cast drops a fraction or an imaginary part."""
        (made,) = self._overload(types.Signature(None, overload.signature.args)).outputs
        (wanted,) = overload.outputs
        if casting != "unsafe" and made.kind in "fc" and resolution.rank(made) > resolution.rank(wanted):
            reason = f"the result is {made}, and casting={casting!r} does not let it become {wanted}"
            raise TypeError(self._complaint(-1, reason))

    def _read_operand(self, at: int, given: Any, origin: int, digits: int = 0) -> Operand:
        dtype = _native(np.dtype(given))
        try:
            from_dtype(dtype)
        except (NotImplementedError, TypingError):
            raise TypeError(
                self._complaint(
                    at, f"{'has' if at >= 0 else 'cannot give'} the dtype {dtype}, which kernels lack"
                )
            ) from None
        return Operand(dtype, origin, digits)

    def _candidates(
        self, inputs: list[Operand], outputs: list[DType | None], dtype: DType | None, casting: Any
    ) -> Sequence[Overload | types.Signature]:
        if self._declared:
            narrows_host = self.signature is not None and self.target == "cuda"
            chosen = resolution.choose(self._overloads, inputs, outputs, dtype, casting, narrows_host)
            return [chosen or self._refuse(inputs, dtype)]
        guesses = dict.fromkeys(resolution.guesses(inputs, dtype, casting))
        if self.signature is None:
            result = None if dtype is None else from_dtype(dtype)
            return [types.Signature(result, map(from_dtype, guess)) for guess in guesses]
        return [self._general_signature(guess, outputs, dtype) for guess in guesses]

    def _general_signature(
        self, inputs: tuple[DType, ...], outputs: list[DType | None], dtype: DType | None
    ) -> types.Signature:
        floats = [each for each in inputs if each.kind in "fc"]
        default = dtype if dtype is not None else np.result_type(*floats) if floats else None
        cores = self._layout.cores
        parameters = [
            types.Array(from_dtype(each), len(core), "A") if core else from_dtype(each)
            for each, core in zip(inputs, cores[self.nout :], strict=True)
        ]
        for at, given in enumerate(outputs):
            chosen = default if given is None or dtype is not None else given
            if chosen is None:
                advice = "has no known dtype\n  hint: pass it, or dtype=, or give guvectorize signatures"
                raise TypeError(self._complaint(at, advice))
            parameters.append(types.Array(from_dtype(chosen), len(cores[at]) or 1, "A"))
        return types.Signature(None, parameters)

    def _refuse(self, inputs: Sequence[Operand], dtype: DType | None) -> Overload:
        wanted = "" if dtype is None else f" and gives {dtype}"
        known = " or ".join(f"({', '.join(map(str, each.inputs))})" for each in self._overloads)
        raise TypeError(
            self._complaint(
                -1,
                f"no matching signature takes ({', '.join(map(str, inputs))}){wanted}\n  it takes {known}\n"
                "  hint: a call does not support .astype() to a narrower type: cast first, or pass dtype=",
            )
        )

    def _working_dtypes(
        self, overload: Overload, inputs: list[Operand], outputs: list[DType | None], casting: Any
    ) -> tuple[DType, ...]:
        """An element that goes to or from the function as a value is converted on the way."""
        dtypes = []
        for at, (given, made) in enumerate(zip(outputs, overload.outputs, strict=True)):
            if given is not None and not np.can_cast(made, given, casting):
                reason = (
                    f"has the dtype {given}, and casting={casting!r} does not let the result, {made}, into it"
                )
                raise TypeError(self._complaint(at, reason))
            in_kernel = (
                self.signature is None and given is not None and resolution.converts_in_kernel(made, given)
            )
            dtypes.append(given if given is not None and in_kernel else made)
        for operand, wanted, parameter in zip(inputs, overload.inputs, overload.signature.args, strict=False):
            in_kernel = (
                not isinstance(parameter, types.Array)
                and resolution.converts_in_kernel(operand.dtype, wanted)
                and (operand.origin == resolution.DEVICE_ARRAY or np.can_cast(operand.dtype, wanted))
                and operand.origin != resolution.PYTHON_NUMBER
            )
            dtypes.append(operand.dtype if in_kernel else wanted)
        return tuple(dtypes)

    def _bind_reduction(self, array: Operand, out: DType | None, dtype: DType | None) -> Binding:
        """As in NumPy, an `out` that is wider than the array widens the total, unless `dtype` is given."""
        widens = dtype is None and out is not None and np.can_cast(array.dtype, out)
        wide = Operand(out, array.origin) if widens and out is not None else array
        if self._declared:
            closed = [each for each in self._overloads if each.inputs == each.outputs * 2]
            for operand in (wide, array) if dtype is None else (Operand(dtype, array.origin),):
                operands = [operand] * 2
                if chosen := resolution.choose(closed, operands, [out], dtype, "same_kind", False):
                    break
            if not closed:
                raise TypeError(
                    self._complaint(-1, "reduce needs a signature whose three types are the same")
                )
            overload = chosen or self._refuse(operands, dtype)
        else:
            if widens:
                with suppress(TypeError, TypingError):  # `a | b` has no total in floats
                    dtype = self._total_dtype(wide.dtype)
            total = from_dtype(self._total_dtype(array.dtype) if dtype is None else dtype)
            overload = self._overload(types.Signature(total, (total, total)))
        if isinstance(overload.signature.return_type, (types.Record, types.CharSeq, types.UnicodeCharSeq)):
            raise TypeError(self._complaint(-1, f"reduce takes numbers and times, not {overload.outputs[0]}"))
        self._working_dtypes(overload, [], [out], "same_kind")
        loop, (result,) = self._loop(overload, overload.outputs * 3, False, ())[0], overload.outputs
        if loop.extremum is None or array.dtype.kind == "c":
            return loop, (result, result), False
        summary, join, finish = extrema.summarizer(result, *loop.extremum)
        return join, (result, summary), False, finish

    def _total_dtype(self, dtype: DType) -> DType:
        """The type that the function gives back when it is given two of it."""
        for _ in range(_MOST_WIDENINGS):
            (result,) = self._overload(types.Signature(None, [from_dtype(dtype)] * 2)).outputs
            if result == dtype:
                return dtype
            if not np.can_cast(dtype, result, "same_kind"):
                break
            dtype = result
        raise TypeError(self._complaint(-1, f"cannot reduce {dtype}, since two of them give {result}"))

    # Warnings

    def _warn(self, operand: int, message: str) -> None:
        _core._warn("NumbaWarning", self._complaint(operand, message))

    def _warn_of_casts(
        self, overload: Overload, inputs: list[Operand], dtype: DType | None, casting: Any
    ) -> None:
        """NumPy would refuse these calls."""
        if casting not in _STRICT_CASTINGS:
            return
        for at, (operand, wanted) in enumerate(zip(inputs, overload.inputs, strict=True), self.nout):
            if operand.origin == resolution.PYTHON_NUMBER:
                continue
            if (
                dtype is not None
                and not self._declared
                and resolution.rank(operand.dtype) == resolution.rank(dtype)
            ):
                wanted = dtype
            if not np.can_cast(operand.dtype, wanted, casting):
                self._warn(
                    at, f"is {operand}, and its values become {wanted} in spite of casting={casting!r}"
                )

    def _warn_of_unwritten_outputs(self, written: int) -> None:
        for at in range(self.nout):
            if not written >> at & 1:
                self._warn(at, unwritten.describe(self.py_func, self.nin + at, bool(self._layout.cores[at])))

    def _warn_of_overlap(self, operand: int, other: int) -> None:
        if operand == other:
            self._warn(
                operand,
                "is written, but several rows share its elements, so the result depends on their order\n"
                "  hint: give each row elements of its own, or use cuda.atomic",
            )
        else:
            self._warn(
                operand,
                f"may share elements with {self._subject(other)}and the function writes to both, so one "
                "may not see or keep the other's values\n  hint: pass a copy",
            )

    # What a call asks for besides

    def _complaint(self, operand: int, message: str) -> str:
        return f"{self.__name__}(): {self._subject(operand)}{message}"

    def _subject(self, operand: int) -> str:
        position = operand - self.nout if operand >= self.nout else self.nin + operand
        names = self.py_func.__code__.co_varnames[: self.py_func.__code__.co_argcount]
        if operand < 0:
            subject = ""
        elif operand == self.nargs:
            subject = "`where` "
        elif operand < self.nout:
            subject = "the output " if self.nout == 1 else f"output {operand + 1} "
        else:
            subject = f"argument {position + 1} " + (f"({names[position]}) " if position < len(names) else "")
        return subject

    def _as_host_array(self, operand: int, given: Any) -> np.ndarray[Any, Any]:
        if isinstance(given, np.ndarray) and hasattr(given, "mask") and hasattr(given, "filled"):
            raise TypeError(
                self._complaint(operand, "is a masked array\n  hint: pass its .filled(), or use where=")
            )
        if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
            with suppress(BufferError, TypeError):  # its __array__ may do what DLPack cannot
                return _core._host_array(given)
        if operand < self.nout and not isinstance(given, np.ndarray):
            raise TypeError(self._complaint(operand, f"must be an array, not {type(given).__name__}"))
        try:
            array = np.asarray(given)
        except ValueError as error:
            reason = (
                "is ragged: its items differ in shape"
                if "inhomogeneous" in str(error)
                else f"is no array: {error}"
            )
            raise ValueError(self._complaint(operand, reason)) from None
        if array.dtype.hasobject:
            raise TypeError(
                self._complaint(
                    operand, f"must hold numbers, but NumPy makes objects of this {type(given).__name__}"
                )
            )
        return array

    def _cast_host_array(self, operand: int, array: Any, dtype: DType, casting: Any) -> Any:
        if casting != "unsafe" and array.size and array.dtype.kind in "iu" and dtype.kind in "iu":
            limits = np.iinfo(dtype)
            if int(array.min()) < limits.min or int(array.max()) > limits.max:
                raise OverflowError(
                    self._complaint(operand, f"has a value that is out of bounds for {dtype}")
                )
        return array.astype(dtype)

    def _check_axes(self, axis: Any, axes: Any, keepdims: bool) -> tuple[Any, ...] | None:
        cores = self._layout.cores
        if axis is not None and axes is not None:
            raise TypeError(self._complaint(-1, "cannot specify both `axis` and `axes`"))
        if axis is not None and (len(self._layout.names) != 1 or max(map(len, cores)) > 1):
            raise TypeError(
                self._complaint(-1, f"`axis` needs one shared core dimension, not {self.signature!r}")
            )
        if keepdims and (any(cores[: self.nout]) or len(set(map(len, cores[self.nout :]))) > 1):
            reason = "`keepdims` needs inputs with equally many core dimensions, and outputs with none"
            raise TypeError(self._complaint(-1, reason))
        if axes is None:
            return None
        if not isinstance(axes, (list, tuple)):
            raise TypeError(self._complaint(-1, f"`axes` must be a list, not {axes!r}"))
        if len(axes) != self.nargs and (len(axes) != self.nin or any(cores[: self.nout])):
            raise ValueError(self._complaint(-1, f"`axes` needs an entry for each of {self.nargs} operands"))
        return tuple(tuple(each) if isinstance(each, list) else each for each in axes)

    def _deferring(self, method: str) -> Callable[..., Any]:
        from heddle._ufunc.overrides import Deferring

        return Deferring(self, method)

    @property
    def types(self) -> list[str]:
        """The declared signatures, as NumPy writes them."""
        return [
            "->".join("".join(d.char for d in side) for side in (each.inputs, each.outputs))
            for each in self._overloads
        ]


def _native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _element_dtype(type_: Any) -> DType:
    try:
        return as_dtype(type_.dtype if isinstance(type_, types.Array) else type_)
    except (AttributeError, NotImplementedError, TypingError):
        raise TypeError(f"a ufunc's operands are arrays, and none can hold the type {type_}") from None


def global_names(code: CodeType) -> set[str]:
    inner = (global_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _frozen(function: FunctionType) -> FunctionType:
    """A copy that keeps today's globals and cells, for the kernels that call it and for pickles."""
    scope = function.__globals__
    names = global_names(function.__code__) | {"__builtins__", "__name__", "__loader__"}
    cells = tuple(
        cell if cell == CellType() else CellType(cell.cell_contents) for cell in function.__closure__ or ()
    )
    copy = FunctionType(
        function.__code__, {name: scope[name] for name in names & scope.keys()}, closure=cells
    )
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__"):
        setattr(copy, name, getattr(function, name))
    return copy


def _unpickle(version: int, *args: Any) -> Ufunc:
    from heddle import _pickling

    _pickling.check_format(version)
    return Ufunc(*args)
