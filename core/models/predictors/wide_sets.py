"""A numba type for a set of `ROWS` rows, which the processor holds in its vector registers.

LLVM turns `&`, `|` and `^` on it into whatever vector instructions there are. Loops over words
would compile more slowly, and test for overlapping arrays at every split. Importing this imports
numba.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WORDS = 64
ROWS = 64 * WORDS

_VECTOR = ir.VectorType(ir.IntType(64), WORDS)


class _SetType(types.Type):
    pass


_SET = _SetType(f"{__name__}.set")
register_model(_SetType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    words = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(words, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, sets: Any, index: Any) -> Any:
    """`sets[index]` of contiguous uint64 (sets, WORDS). The index is not checked."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _SET(sets, types.intp), build


@intrinsic
def store(_: Any, sets: Any, index: Any, rows: Any) -> Any:
    """`sets[index] = rows`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.void(sets, types.intp, _SET), build


@intrinsic
def no_rows(_: Any) -> Any:
    """The empty set."""
    return _SET(), lambda *_: _VECTOR(None)


@intrinsic
def has_rows(_: Any, rows: Any) -> Any:
    """Whether a set holds a row."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.icmp_unsigned("!=", arguments[0], _VECTOR(None))
        number = ir.IntType(WORDS)
        return builder.icmp_unsigned("!=", builder.bitcast(flags, number), number(0))

    return types.boolean(_SET), build


def _define(operation: Any, instruction: str) -> None:
    @lower_builtin(operation, _SetType, _SetType)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    @type_callable(operation)
    def result(context: Any) -> Any:
        return lambda first, second: _SET if first == second == _SET else None


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
