"""The operators, the conversions and the iterators of heddle.compute, in the kernel language.

A *reader* is a tuple `(function, *state)` for `function(i, *state)`, which gives an item. A *writer* is one
for `function(i, value, *state)`, and an operator is one for `function(*operands, *state)`. They nest, since
the state may hold others. Only its types are compiled in.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library._compiler import call_passing, convert_like, hide, load_item, refuse, store_item


def _call(bound: Any, *args: Any) -> Any:
    return bound[0](*args, *bound[1:])


def call_with_captures(*args: Any) -> Any:
    """The last two arguments are a function, and the values that it is passed in place of its captures."""
    return call_passing(args[-1], args[-2], args[:-2])


def _promoted(a: Any) -> Any:
    """As in C, so that the difference of two bytes may be negative."""
    if isinstance(a, (np.uint8, np.uint16)):
        return np.int32(a)
    return a


def _refuse_structs(a: Any) -> None:
    if isinstance(a, tuple):
        refuse("write the operator as a function", "OpKind's arithmetic is not supported for the struct ", a)


def plus(a: Any, b: Any) -> Any:
    _refuse_structs(a)
    return a + b


def minus(a: Any, b: Any) -> Any:
    return _promoted(a) - _promoted(b)


def negate(a: Any) -> Any:
    return -_promoted(a)


def multiplies(a: Any, b: Any) -> Any:
    _refuse_structs(a)
    return a * b


def divides(a: Any, b: Any) -> Any:
    """As in C, a quotient of integers is rounded towards zero."""
    if isinstance(a, int) and isinstance(b, int):
        return (a - modulus(a, b)) // b
    return a / b


def modulus(a: Any, b: Any) -> Any:
    return np.fmod(a, b)


def logical_and(a: Any, b: Any) -> Any:
    return bool(a) and bool(b)


def logical_or(a: Any, b: Any) -> Any:
    return bool(a) or bool(b)


def _converted(value: Any, like: Any) -> Any:
    if like is None:
        return value
    return convert_like(value, like)


def read_array(i: int, array: Any) -> Any:
    return load_item(array, i)


def write_array(i: int, value: Any, array: Any) -> None:
    store_item(array, i, value)


def read_constant(i: int, value: Any) -> Any:
    return value


def read_count(i: int, start: Any) -> Any:
    return type(start)(start + i)


def write_nothing(i: int, value: Any) -> None:
    pass


def read_forwards(i: int, reader: Any, start: int) -> Any:
    return _call(reader, start + i)


def write_forwards(i: int, value: Any, writer: Any, start: int) -> None:
    _call(writer, start + i, value)


def read_backwards(i: int, reader: Any, start: int) -> Any:
    return _call(reader, start - i)


def write_backwards(i: int, value: Any, writer: Any, start: int) -> None:
    _call(writer, start - i, value)


def read_transformed(i: int, reader: Any, op: Any, like: Any) -> Any:
    return _converted(_call(op, _call(reader, i)), like)


def write_transformed(i: int, value: Any, writer: Any, op: Any, like: Any) -> None:
    _call(writer, i, _call(op, _converted(value, like)))


def _read_each(i: int, readers: Any) -> Any:
    if len(readers) == 1:
        return (_call(readers[0], i),)
    return (_call(readers[0], i), *_read_each(i, readers[1:]))


def reader_of_zips(class_: Any) -> Callable[[int, Any], Any]:
    def read_zipped(i: int, readers: Any) -> Any:
        return class_(*_read_each(i, readers))

    return read_zipped


def _write_each(i: int, items: Any, writers: Any) -> None:
    _call(writers[0], i, items[0])
    if len(writers) > 1:
        _write_each(i, items[1:], writers[1:])


def write_zipped(i: int, value: Any, writers: Any) -> None:
    if not isinstance(value, tuple) or len(value) != len(writers):
        refuse("give one field for each iterator", "this ZipIterator cannot store ", value)
    _write_each(i, value, writers)


def _permuted(i: int, indices: Any, low: int, high: int) -> Any:
    index = _call(indices, i)
    if not isinstance(index, int):
        refuse("convert them", "the indices of a PermutationIterator must be integers, not ", index)
    position = np.int64(index)
    if position < low or position >= high:
        raise IndexError("an index of a PermutationIterator is outside its values")
    return position


def read_permuted(i: int, reader: Any, indices: Any, low: int, high: int) -> Any:
    return _call(reader, _permuted(i, indices, low, high))


def write_permuted(i: int, value: Any, writer: Any, indices: Any, low: int, high: int) -> None:
    _call(writer, _permuted(i, indices, low, high), value)


def _encipher(word: Any, bits: Any, keys: Any) -> Any:
    """A Feistel network over words of `bits` bits, whose halves may differ in length.

    This is VariablePhilox, from Mitchell et al., "Bandwidth-optimal random shuffling for GPUs", 2022.
    """
    one = np.uint64(1)
    left_bits = bits >> one
    right_bits = bits - left_bits
    left_mask, right_mask = (one << left_bits) - one, (one << right_bits) - one
    left, right = word >> right_bits, word & right_mask
    for key in keys:
        product = np.uint64(0xD2B74407B1CE6E93) * left
        carried = (product << (right_bits - left_bits)) | (right >> left_bits)
        left, right = ((product >> np.uint64(32)) ^ key ^ right) & left_mask, carried & right_mask
    return (left << right_bits) | right


def read_shuffled(i: int, count: Any, bits: Any, keys: Any) -> Any:
    """The cipher is applied until it gives a number below `count`, as it must, since its cycle has `i`."""
    word = _encipher(np.uint64(i), bits, keys)
    while word >= count:
        word = _encipher(word, bits, keys)
    return np.int64(word)


def reader_of_first(reader: Any) -> Callable[[], Any]:
    """Gives a function with no parameters, whose type can be asked for."""

    def read_first() -> Any:
        return _call(reader, hide(0))

    return read_first
