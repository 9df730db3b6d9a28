"""Numbers and names as reports print them."""

import math

UNDEFINED = "–"


def percent(share: float, decimals: int = 1) -> str:
    """'93.5%'."""
    return _fixed(100 * share, decimals) + "%" if math.isfinite(share) else UNDEFINED


def points(share: float) -> str:
    """A difference of two shares, in percentage points."""
    return number(100 * share, 1)


def number(value: float, decimals: int | None = None) -> str:
    """A value with these decimals, or else with four significant digits."""
    if not math.isfinite(value):
        return UNDEFINED
    if decimals is not None:
        return _fixed(value, decimals)
    return _fixed(value, 0) if 1e3 <= abs(value) < 1e9 else f"{value + 0:.4g}".replace("-", "−")


def decimals_for(largest: float) -> int:
    """The decimals that give the largest value of a column three significant digits."""
    return min(max(2 - math.floor(math.log10(largest)), 0), 8) if largest > 0 else 0


def setting(value: object) -> str:
    """A setting as it is typed."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def quoted(name: str) -> str:
    """A user's name for something, set off from the sentence around it."""
    return f"“{name}”"


def shortened(name: str, most: int) -> str:
    """A name of at most `most` letters. The middle goes, as names often differ at their ends."""
    tail = most // 2
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


def _fixed(value: float, decimals: int) -> str:
    # Adding zero turns a negative zero into zero.
    return f"{round(value, decimals) + 0:,.{decimals}f}".replace("-", "−")
