"""URLs as they may be shown. A user name, a password or a token in one goes no further than the request."""

import re

# A password may hold "/" or "@" unescaped, as AWS's secret keys do, so all up to the last "@" goes.
_USER = re.compile(r"(?<=://)\S*@")
_QUERY = re.compile(r"(://[^\s?#]*)[?#][^\s\"']*")
_WEB_PATH = re.compile(r"(https?://[^\s/\"']*)/[^\s\"']*", re.IGNORECASE)


def without_credentials(text: str) -> str:
    """Each URL in `text` without its user, password and query."""
    return _QUERY.sub(r"\1", _USER.sub("", text))


def hosts_only(text: str) -> str:
    """For messages and reports: web addresses lose their paths too, where some gateways put a token."""
    return _WEB_PATH.sub(r"\1", without_credentials(text))
