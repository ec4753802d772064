"""The iterators that are made of other iterators, or of arrays."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import heddle.types
from heddle import _core
from heddle.compute import struct, types
from heddle.compute.iterators._base import ENDLESS, Bound, IteratorBase, as_iterator
from heddle.compute.op import bind_operator, kind_of_operator
from heddle.cuda.np.numpy_support import as_dtype
from heddle.library import _compute


class ReverseIterator(IteratorBase):
    """An array's items from the last to the first, or an iterator's from its first item backwards."""

    def __init__(self, underlying: Any) -> None:
        source = as_iterator(underlying)
        super().__init__(source.kind, source._reader, source._writer, source._positions, (source,))
        self._move(0 if source is underlying else len(source._positions) - 1, -1)


class PermutationIterator(IteratorBase):
    """Item `i` is `values[indices[i]]`, to read or to write. An index outside `values` is an IndexError."""

    def __init__(self, values: Any, indices: Any) -> None:
        values, indices = as_iterator(values), as_iterator(indices)
        if not indices.is_input_iterator:
            raise ValueError(f"the indices cannot be this {type(indices).__name__}, which cannot be read")
        state = indices._reader, values._positions.start, values._positions.stop
        reader = values._reader and (_compute.read_permuted, values._reader, *state)
        writer = values._writer and (_compute.write_permuted, values._writer, *state)
        super().__init__((values.kind, indices.kind), reader, writer, indices._positions, (values, indices))


class ZipIterator(IteratorBase):
    """Item `i` is a struct of item `i` of each argument, with the fields `field_0`, `field_1` and so on."""

    def __init__(self, *args: Any) -> None:
        given = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
        if not given:
            raise ValueError("a ZipIterator needs at least one array or iterator")
        parts = tuple(map(as_iterator, given))
        readers, writers = tuple(part._reader for part in parts), tuple(part._writer for part in parts)
        limits = [part._positions for part in parts if part._positions is not ENDLESS]
        super().__init__(
            tuple(part.kind for part in parts),
            (_reader_of_zips(len(parts)), readers) if all(readers) else None,
            (_compute.write_zipped, writers) if all(writers) else None,
            range(max(r.start for r in limits), min(r.stop for r in limits)) if limits else ENDLESS,
            parts,
        )

    def _find_value_type(self) -> types.TypeDescriptor:
        return _struct_of([part.value_type for part in self.children])


def _field_names(count: int) -> list[str]:
    return [f"field_{at}" for at in range(count)]


def _struct_of(fields: list[types.TypeDescriptor]) -> types.TypeDescriptor:
    return types.struct(dict(zip(_field_names(len(fields)), fields, strict=True)), f"Zip{len(fields)}")


@functools.cache
def _reader_of_zips(count: int) -> Callable[..., Any]:
    return _compute.reader_of_zips(collections.namedtuple(f"Zip{count}", _field_names(count)))


class TransformIterator(IteratorBase):
    """Item `i` is `transform_op(underlying[i])`.

    It is converted to `value_type`, or else to the type that annotates the function's result, if one does.
    With `is_input=False` this is a TransformOutputIterator.
    """

    def __init__(
        self, underlying: Any, transform_op: Any, value_type: Any = None, is_input: bool = True
    ) -> None:
        source, op = as_iterator(underlying), bind_operator(transform_op)
        if not (source.is_input_iterator if is_input else source.is_output_iterator):
            verb = "read" if is_input else "written"
            raise ValueError(
                f"a {type(self).__name__} cannot use this {type(source).__name__}: it cannot be {verb}"
            )
        self._declared = (
            _annotated_type(transform_op, is_input) if value_type is None else _item_type(value_type)
        )
        like = None if self._declared is None else struct.zero_of(self._declared)
        super().__init__(
            (source.kind, kind_of_operator(op), self._declared, is_input),
            (_compute.read_transformed, source._reader, op, like) if is_input else None,
            None if is_input else (_compute.write_transformed, source._writer, op, like),
            source._positions,
            (source,),
        )

    def _find_value_type(self) -> types.TypeDescriptor:
        if self._declared is not None:
            return types.from_numpy_dtype(self._declared)
        if self._reader is None:
            raise TypeError(
                "this iterator takes items of any type: annotate its function's parameter to fix one"
            )
        return _infer_item_type(self._reader)


class TransformOutputIterator(TransformIterator):
    """An output that writes `transform_op(item)` to `underlying`.

    The item is first converted to `output_value_type`, or else to the type that annotates the function's
    parameter, if one does.
    """

    def __init__(self, underlying: Any, transform_op: Any, output_value_type: Any = None) -> None:
        super().__init__(underlying, transform_op, output_value_type, is_input=False)


def _item_type(named: Any) -> Any:
    """A struct's class, or a dtype."""
    if isinstance(named, heddle.types.Type) or type(named).__module__.startswith("numba."):
        return as_dtype(named)
    return named if struct.is_struct_class(named) else np.dtype(named)


def _annotated_type(op: Any, of_result: bool) -> Any:
    """None if there is no annotation, or if it names no type of items, as `tuple` and `Any` do not."""
    function = getattr(op, "py_func", op)
    if not inspect.isfunction(function):
        return None
    name = "return" if of_result else next(iter(function.__code__.co_varnames), "")
    annotation = inspect.get_annotations(function).get(name)
    for _ in range(2):  # postponed annotations quote one that is a string already
        if isinstance(annotation, str):
            annotation = eval(annotation, function.__globals__, inspect.getclosurevars(function).nonlocals)
    try:
        found = None if annotation is None else _item_type(annotation)
    except (TypeError, ValueError):
        return None
    return None if isinstance(found, np.dtype) and found.hasobject else found


def _infer_item_type(reader: Bound) -> types.TypeDescriptor:
    first_item = _core.Kernel(_compute.reader_of_first(reader), device=True)
    return _descriptor_of(first_item._result_type(heddle.types.Signature(None, ())))


def _descriptor_of(type_: Any) -> types.TypeDescriptor:
    if isinstance(type_, heddle.types.Tuple):
        return _struct_of([*map(_descriptor_of, type_.types)])
    return types.from_numpy_dtype(_item_type(type_))
