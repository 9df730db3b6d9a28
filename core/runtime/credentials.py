"""Keeping the passwords and signatures of URLs out of names, messages and files."""

import re
from urllib.parse import unquote

_OPTIONS = re.compile(r"(/vsi(?:curl|curl_streaming|cached))\?([^\s'\"<>}]*)")
_USER = re.compile(r"(\b[a-z][a-z0-9+.-]+:/{1,2})[^\s/\"<>]*@", re.I)
# Punctuation at the end of a query belongs to the sentence around it.
_QUERY = re.compile(
    r"((?:\b(?:https?|ftps?|s3|gs|az):/|/vsi(?:s3|gs|az|adls|oss|swift|webhdfs))[^\s?\"<>]*)"
    r"\?(?:[^\s\"<>}]*[^\s\"<>}'.,:;)])?",
    re.I,
)
_PASSWORD = re.compile(r"\b(password|pwd)=(?:'[^']*'|[^\s;]*)", re.I)


def without_credentials(text: str) -> str:
    """The text with every URL in it cut down to its host and path, and no database password."""
    text = _OPTIONS.sub(_url_alone, text)
    return _PASSWORD.sub(r"\1=", _QUERY.sub(r"\1", _USER.sub(r"\1", text)))


def _url_alone(found: re.Match[str]) -> str:
    """GDAL's `/vsicurl?name=value&url=...` can also hold cookies, headers and proxy passwords."""
    url = re.search(r"(?:^|&)(?:url|file)=([^&]*)", found[2])
    return f"{found[1]}/{unquote(url[1]) if url else ''}"
