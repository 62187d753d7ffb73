"""Which server answers the Bedrock judge."""

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from harness.errors import InputError
from harness.urls import hosts_only

SERVICE = "bedrock-runtime"
_AWS = re.compile(rf"(.+\.)?{SERVICE}(-fips)?\.[a-z0-9-]+\.(vpce\.)?(amazonaws\.com(\.cn)?|api\.aws)")


class Endpoint(NamedTuple):
    """`key` tells one server from another in the store, and `shown` is for reports. Neither holds credentials."""

    key: str
    shown: str


def other_than_aws(endpoint_url: str | None) -> Endpoint | None:
    """The endpoint in effect, or None if that is Bedrock itself."""
    if not (url := endpoint_url or _configured()):
        return None
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https"):
        raise InputError(
            "the Bedrock judge's endpoint is not a URL such as https://host:port; a password in it must be escaped"
        )
    key = f"{parts.scheme}://{host}:{port or ''}{parts.path.rstrip('/')}"
    return None if _AWS.fullmatch(host) else Endpoint(key, hosts_only(url))


def _configured() -> str | None:
    """As boto3 would find it, in the environment or in the AWS config file. That takes no credentials."""
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session()
    try:
        if session.get_config_variable("ignore_configured_endpoint_urls"):
            return None
        files = session.full_config, session.get_scoped_config()
    except BotoCoreError:  # a job that only reads the store need not have the AWS profile that filled it
        files = {}, {}
    try:
        return ConfiguredEndpointProvider(*files, SERVICE, os.environ).provide()
    except BotoCoreError:  # the config names a section that it lacks, which is reported on connecting
        return None
