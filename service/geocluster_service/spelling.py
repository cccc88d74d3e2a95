"""Messages name options as Python does, as in `crs="planar"`. This spells them as other callers would type them."""

import re

from geocluster_core.io.options import ReadOptions
from geocluster_core.options import BuildOptions, QueryOptions

KINDS = ReadOptions, BuildOptions, QueryOptions
NAMES = "|".join(["format", "families", "heading", *(name for kind in KINDS for name in kind.__struct_fields__)])
OPTION = re.compile(rf'`({NAMES})(?:=(True)|="([^"`]*)")?`')


def as_flags(message: str) -> str:
    def flag(option: re.Match[str]) -> str:
        name, _, value = option.groups()
        return f"{'-' if len(name) == 1 else '--'}{name.replace('_', '-')}{f' {value}' if value else ''}"

    return OPTION.sub(flag, message)


def as_parameters(message: str) -> str:
    def parameter(option: re.Match[str]) -> str:
        name, switch, value = option.groups()
        return f"`{name}={'true' if switch else value}`" if switch or value else option[0]

    return OPTION.sub(parameter, message)
