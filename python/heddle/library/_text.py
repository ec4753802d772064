"""The operators and methods of the elements of "S" and "U" arrays. Zeros at an element's end are padding."""

from typing import Any

from heddle.library._compiler import codes


def _code(characters: Any, i: int) -> int:
    return int(characters[i]) if i < len(characters) else 0


def _compare(a: Any, b: Any) -> int:
    x, y = codes(a, a), codes(b, a)
    for i in range(max(len(x), len(y))):
        if _code(x, i) != _code(y, i):
            return _code(x, i) - _code(y, i)
    return 0


def _trimmed(text: Any, like: Any) -> Any:
    characters, length = codes(text, like), 0
    if isinstance(text, (str, bytes)):
        return characters
    for i in range(len(characters)):
        length = i + 1 if characters[i] else length
    return characters[:length]


def _length(text: Any) -> int:
    return len(_trimmed(text, text))


def _matches(whole: Any, part: Any, at: int) -> bool:
    if at < 0 or at + len(part) > len(whole):
        return False
    for i in range(len(part)):
        if whole[at + i] != part[i]:
            return False
    return True


def _search(whole: Any, part: Any, positions: range) -> int:
    for at in positions:
        if _matches(whole, part, at):
            return at
    return -1


def _bounds(length: int, start: Any, end: Any) -> tuple[int, int]:
    """As those of a slice, but the start may lie past the end."""
    first, last = 0 if start is None else int(start), length if end is None else int(end)
    return max(first + length, 0) if first < 0 else first, max(last + length, 0) if last < 0 else min(
        last, length
    )


def _prepare(text: Any, sub: Any, start: Any, end: Any) -> tuple[Any, Any, int, int]:
    """The characters of both, and the first and the last position at which `sub` may begin."""
    whole, part = _trimmed(text, text), _trimmed(sub, text)
    first, stop = _bounds(len(whole), start, end)
    return whole, part, first, stop - len(part)


def find(text: Any, sub: Any, start: Any = None, end: Any = None) -> int:
    whole, part, first, last = _prepare(text, sub, start, end)
    return _search(whole, part, range(first, last + 1))


def rfind(text: Any, sub: Any, start: Any = None, end: Any = None) -> int:
    whole, part, first, last = _prepare(text, sub, start, end)
    return _search(whole, part, range(last, first - 1, -1))


def _found(position: int) -> int:
    if position < 0:
        raise ValueError("substring not found")
    return position


def index(text: Any, sub: Any, start: Any = None, end: Any = None) -> int:
    return _found(find(text, sub, start, end))


def rindex(text: Any, sub: Any, start: Any = None, end: Any = None) -> int:
    return _found(rfind(text, sub, start, end))


def _contains(text: Any, sub: Any) -> bool:
    return find(text, sub) >= 0


def count(text: Any, sub: Any, start: Any = None, end: Any = None) -> int:
    whole, part, first, last = _prepare(text, sub, start, end)
    total, free = 0, first
    for at in range(first, last + 1):
        if at >= free and _matches(whole, part, at):
            total, free = total + 1, at + len(part)
    return total


def _has_at_end(text: Any, sub: Any, start: Any, end: Any, is_start: bool) -> bool:
    if isinstance(sub, tuple):
        return len(sub) > 0 and (
            _has_at_end(text, sub[0], start, end, is_start)
            or _has_at_end(text, sub[1:], start, end, is_start)
        )
    whole, part, first, last = _prepare(text, sub, start, end)
    return first <= last and _matches(whole, part, first if is_start else last)


def startswith(text: Any, prefix: Any, start: Any = None, end: Any = None) -> bool:
    return _has_at_end(text, prefix, start, end, True)


def endswith(text: Any, suffix: Any, start: Any = None, end: Any = None) -> bool:
    return _has_at_end(text, suffix, start, end, False)
