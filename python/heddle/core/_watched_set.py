"""The sets that cuda.core's objects offer as properties, whose changes take effect at once."""

from collections.abc import Callable, Iterable, Iterator, MutableSet
from typing import Any, TypeVar

_Member = TypeVar("_Member")


class WatchedSet(MutableSet[_Member]):
    """A view of a set, which tells `on_change(member, is_in)` before each change."""

    def __init__(
        self,
        members: set[_Member],
        convert: Callable[[Any], _Member],
        on_change: Callable[[_Member, bool], None],
    ) -> None:
        self._members, self._convert, self._on_change = members, convert, on_change

    @classmethod
    def _from_iterable(cls, members: Iterable[Any]) -> set[Any]:
        return set(members)

    def __contains__(self, member: object) -> bool:
        try:
            return self._convert(member) in self._members
        except (TypeError, ValueError):
            return False

    def __iter__(self) -> Iterator[_Member]:
        return iter(list(self._members))

    def __len__(self) -> int:
        return len(self._members)

    def add(self, member: Any) -> None:
        self._on_change(self._convert(member), True)
        self._members.add(self._convert(member))

    def discard(self, member: Any) -> None:
        if member in self:
            self._on_change(self._convert(member), False)
            self._members.discard(self._convert(member))

    def update(self, *groups: Iterable[Any]) -> None:
        for member in [self._convert(member) for group in groups for member in group]:
            self.add(member)

    def replace(self, members: Iterable[Any]) -> None:
        wanted = set(map(self._convert, members))
        self.update(wanted)
        for member in self._members - wanted:
            self.discard(member)

    def __repr__(self) -> str:
        return repr(self._members) if self._members else "set()"
