"""Calling compiled code without Numba's look at the arguments' types, which takes longer than a small query."""

from collections.abc import Callable
from typing import Any

import numba


def code_for(function: Any, *arguments: Any) -> Callable[..., Any]:
    """A compiled function's code for these arguments' types. It checks nothing, so later ones must have the same."""
    return function.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[no-any-return]


class Direct:
    """Calls go straight to the code for the first call's types."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._code: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._code is None:
            self._code = code_for(self._function, *arguments)
        return self._code(*arguments)


_BY_SORT: dict[tuple[Any, ...], Direct] = {}


def direct_for(function: Any, *sort: Any) -> Direct:
    """A `Direct` for all calls whose arguments' types `sort` decides."""
    return _BY_SORT.get((function, sort)) or _BY_SORT.setdefault((function, sort), Direct(function))
