"""Finding equal rows without sorting."""

import secrets

import numpy as np

from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.jit import compiled, kernel, signed, unsigned

# No input can be made to collide, since it cannot know this. The results do not depend on it.
SALT = secrets.randbits(63)
MIXER = 0x2545F4914F6CDD1D


def first_equal(numbers: Ints, groups: Ints) -> Ints:
    """For each row of `numbers`, the first that is equal to it and in the same group."""
    return _look_up(np.ascontiguousarray(numbers, np.int64), np.ascontiguousarray(groups, np.int64), SALT)


@kernel
def mix(mixed: int, number: int) -> int:
    product = unsigned(mixed ^ number) * unsigned(MIXER)
    return signed(product ^ product >> unsigned(32))


@compiled
def _look_up(numbers: Ints, groups: Ints, salt: int) -> Ints:
    size = 2
    while 2 * size < 3 * len(groups):
        size *= 2
    table, firsts = np.full(size, -1, np.int32), np.empty(len(groups), np.int64)
    for row in range(len(groups)):
        mixed = mix(salt, groups[row])
        for number in numbers[row]:
            mixed = mix(mixed, number)
        place, same = mix(mixed, 0), False
        while not same:
            place = (place + 1) & (size - 1)
            first = table[place] = row if table[place] < 0 else table[place]
            same = groups[first] == groups[row]
            for column in range(numbers.shape[1]):
                same &= numbers[first, column] == numbers[row, column]
        firsts[row] = first
    return firsts
