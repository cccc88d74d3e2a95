"""An edit's ids and patches, as callers may give them. The HTTP client shares this."""

from collections.abc import Iterable, Mapping
from typing import Any

from geocluster_core.errors import InputError
from geocluster_core.options import as_builtins


def listed_records(put: Any) -> list[Any]:
    if isinstance(put, str | Mapping) or not isinstance(put, Iterable | None):
        raise InputError(f"put takes a Shapes or a list of records, not a {type(put).__name__}")
    return [] if put is None else list(put)


def listed_ids(given: Any, subject: str) -> list[str | int]:
    if given is None:
        return []
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{subject} takes a list of ids, not {given!r:.60}")
    ids: list[str | int] = as_builtins(given if hasattr(given, "tolist") else list(given), subject)
    for place, id_ in enumerate(() if set(map(type, ids)) <= {str, int} else ids):
        if type(id_) not in (str, int):
            raise InputError(f"an id must be a string or an integer, not {id_!r:.60}", place, subject)
    return ids


def listed_patches(patch: Any) -> list[tuple[str | int, dict[str, Any]]]:
    if not patch:
        return []
    if not isinstance(patch, Mapping):
        raise InputError('patch must map ids to properties, as in {"a": {"open": False}}')
    for place, given in enumerate(patch.values()):
        if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
            raise InputError(f"the properties must map names to values, not {given!r:.60}", place, "patch")
    return list(zip(listed_ids(list(patch), "patch"), map(dict, patch.values()), strict=True))
