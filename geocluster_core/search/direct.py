"""Calling compiled code without Numba's look at the arguments' types, which takes longer than a small query."""

from collections.abc import Callable
from typing import Any

import numba


class Direct:
    """Calls go straight to the code for the first call's types. Later arguments must have the same ones."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._entry: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._entry is None:
            self._entry = self._function.compile(tuple(map(numba.typeof, arguments)))
        return self._entry(*arguments)
