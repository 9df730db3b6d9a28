"""The errors that Landlearn raises on purpose."""

import re
from collections.abc import Iterable

_USER = re.compile(r"(?<=://)[^\s/?\"]*@")
# The query ends where the quotes or the punctuation of the sentence around it begin.
_QUERY = re.compile(r"""((?:://|/vsicurl\w*)[^\s?"]*)\?[^\s"]*?(?=['`.,:;)]*(?:[\s"]|$))""")
# GDAL also cites a file by the last part of its URL.
_BARE_QUERY = re.compile(r"""(?<=\w)[?&][\w.-]+=[^\s"]*?(?=['`.,:;)]*(?:[\s"]|$))""")
_PASSWORD = re.compile(r"""\b(password|pwd)=('[^']*'|[^\s,;"']+)""", re.IGNORECASE)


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


def without_credentials(text: str) -> str:
    """The text less the query, user and password of each URL in it, and a database's password."""
    text = _BARE_QUERY.sub("", _QUERY.sub(r"\1", _USER.sub("", text)))
    return _PASSWORD.sub(r"\1=...", text)
