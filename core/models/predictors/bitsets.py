"""Comparing and counting on sets of rows held as bits, 64 rows to a word."""

from __future__ import annotations

import numpy as np

from ...runtime.arrays import Array

ALL = ~np.uint64(0)

_ONE_TABLE_ROWS = 1 << 12


class RankSets:
    """The sets `ranks[feature] <= limit`, for ranks (features, rows) with rows a multiple of 64.

    A table of every such set can be too large for the cache. The ranks are then compared as two
    digits, each with a table about the square root of that size.
    """

    def __init__(self, ranks: Array, highest: int) -> None:
        bits = [_pack(ranks & (1 << bit)) for bit in range(max(1, highest.bit_length()))]
        self._shift = len(bits) // 2 if len(ranks) << len(bits) > _ONE_TABLE_ROWS else 0
        self._features = len(ranks)
        self._high = _below_table(bits[self._shift :])
        self._low = _below_table(bits[: self._shift]) if self._shift else None

    def addresses(self, feature: Array, limit: Array) -> Array:
        """Where `fetch` finds these sets: (1 or 3, sets)."""
        high = (limit >> self._shift) * self._features + feature
        if self._low is None:
            return (high + self._features)[None]
        low = ((limit & (1 << self._shift) - 1) + 1) * self._features + feature
        return np.stack([high + self._features, low, high])

    def fetch(self, addresses: Array, out: Array, scratch: Array) -> None:
        """Write the sets to `out` (sets, words), overwriting `scratch` of the same shape."""
        gather(self._high, addresses[0], out)
        if self._low is not None:
            out &= gather(self._low, addresses[1], scratch)
            out |= gather(self._high, addresses[2], scratch)


def gather(sets: Array, indices: Array, out: Array) -> Array:
    """`sets[indices]` without the extra copy that NumPy makes when it checks the indices."""
    return sets.take(indices, axis=0, out=out, mode="clip")


def count(sets: Array) -> Array:
    """How many of `sets` (a power of two, ..., words) hold each row: (..., rows).

    One half is added to the other as binary numbers until one is left. `sets` is overwritten.
    """
    dtype = np.min_scalar_type(len(sets))
    digits = [sets]
    while half := len(digits[0]) // 2:
        sums = [digits[0][:half] ^ digits[0][half:]]
        carry = digits[0][:half] & digits[0][half:]
        for digit in digits[1:]:
            first, second = digit[:half], digit[half:]
            second ^= first
            first ^= carry
            carry ^= second
            first |= second
            first ^= carry
            sums.append(carry)  # the parity of the three
            carry = first  # their majority
        digits = [*sums, carry]
    total = np.zeros((*sets.shape[1:-1], 64 * sets.shape[-1]), dtype)
    for digit in reversed(digits):
        total += total
        total += np.unpackbits(digit[0].view(np.uint8), axis=-1)
    return total


def place_of(sets: Array) -> Array:
    """Which of `sets` (sets, ..., words) holds each row, if one alone does: (..., rows).

    The union of the upper half is the highest binary digit. That half is then laid over the lower
    one, and so on. `sets` is overwritten.
    """
    places = np.zeros((*sets.shape[1:-1], 64 * sets.shape[-1]), np.min_scalar_type(len(sets) - 1))
    for bit in reversed(range((len(sets) - 1).bit_length())):
        sets, upper = sets[: 1 << bit], sets[1 << bit :]
        places += places
        places += np.unpackbits(np.bitwise_or.reduce(upper).view(np.uint8), axis=-1)
        sets[: len(upper)] |= upper
    return places


def _pack(flags: Array) -> Array:
    return np.packbits(flags != 0, axis=-1).view(np.uint64)


def _below_table(bits: list[Array]) -> Array:
    """Row `k * features + f` is the set whose number in `bits`, lowest first, is below k."""
    table = np.empty(((1 << len(bits)) + 1, *bits[0].shape), np.uint64)
    table[0], table[1] = 0, ALL
    for place, bit in enumerate(bits):
        known, clear = table[1 : (1 << place) + 1], ~bit
        np.bitwise_or(known, clear, out=table[len(known) + 1 : 2 * len(known) + 1])
        known &= clear
    return table.reshape(-1, table.shape[-1])
