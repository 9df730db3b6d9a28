"""The errors that Landlearn raises on purpose."""

from collections.abc import Iterable


class LandlearnError(Exception):
    """A run cannot go on. The message names the input, the cause and the remedy.

    Arguments and functions stand in backticks, as in `missing='impute'` or `design_sample()`.
    """


class Cancelled(LandlearnError):
    """The user stopped the run."""

    def __init__(self) -> None:
        super().__init__("Cancelled. Nothing was written.")


def listing(items: Iterable[object], most: int = 20) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest or "none"


def require_choice(argument: str, value: str, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in choices:
        raise LandlearnError(f"`{argument}` cannot be '{value}'. Use one of: {listing(choices)}.")
