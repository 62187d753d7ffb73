"""Entries as objects in S3."""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness.errors import InputError
from harness.store.backend import File, StoreError
from harness.store.folder import Folder
from harness.store.format import OWN_NAME, digest
from harness.urls import hosts_only

Result = TypeVar("Result")

_CREDENTIALS = re.compile(r"^s3://(?!arn:)[^/]*[:@]|\?.*=", re.IGNORECASE)
_CONNECTIONS = 16
_CONFLICT_ATTEMPTS = 5
_DELETES_A_REQUEST = 1000


class Bucket:
    """Each entry waits in a local outbox until the bucket has it, so a cut connection loses no finished work."""

    def __init__(self, location: str, *, read_only: bool) -> None:
        self._location, self._read_only = location, read_only
        self._bucket, _, prefix = location[len("s3://") :].partition("/")
        if _CREDENTIALS.search(location):
            raise InputError(
                "a store's address holds no credentials: write s3://bucket/prefix, "
                "and set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if not self._bucket:
            raise InputError(f"{location!r} names no bucket: write s3://bucket/prefix")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")

    def names(self, shelf: str) -> set[str]:
        if not self._read_only:
            self._empty_outbox(shelf)
        return {file.name for file in self.files(shelf)}

    def read(self, names: Sequence[str]) -> Iterator[bytes | None]:
        return map(self._get, names) if len(names) == 1 else self._concurrently(self._get, names)

    def write(self, shelf: str, files: Iterable[tuple[str, bytes]]) -> None:
        cut_off = threading.Event()

        def kept() -> Iterator[str]:
            for name, data in files:
                self._outbox.put(name, data)
                yield name

        def send(name: str) -> None:
            try:
                if not cut_off.is_set():
                    self._send(name)
            except StoreError:
                cut_off.set()  # raising now would drop the work in flight; the outbox is tried again below

        self._outbox.prepare(shelf)
        deque(self._concurrently(send, kept()), maxlen=0)
        self._empty_outbox(shelf)

    def delete(self, names: Sequence[str]) -> None:
        for start in range(0, len(names), _DELETES_A_REQUEST):
            keys = [{"Key": self._prefix + name} for name in names[start : start + _DELETES_A_REQUEST]]
            with self._explained("delete from"):
                refused = self._client.delete_objects(Bucket=self._bucket, Delete={"Objects": keys}).get("Errors")
            if refused:
                raise StoreError(f"cannot delete from the store at {self._location}: {refused[0].get('Message')}")

    def files(self, under: str) -> Iterator[File]:
        with self._explained("list"):
            listing = self._client.get_paginator("list_objects_v2")
            for page in listing.paginate(Bucket=self._bucket, Prefix=f"{self._prefix}{under}/"):
                for item in page.get("Contents", []):
                    name = item["Key"].removeprefix(self._prefix)
                    if OWN_NAME.fullmatch(name):
                        yield File(name, item["Size"], item["LastModified"].timestamp())

    def lock_path(self, shelf: str) -> Path:
        return self._outbox.lock_path(shelf)

    def _get(self, name: str) -> bytes | None:
        with self._explained("read"):
            try:
                return self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"].read()
            except ClientError as error:
                # By code: threads that race to the first use of `client.exceptions` each get their own classes.
                if error.response["Error"].get("Code") != "NoSuchKey":
                    raise
        return None

    def _empty_outbox(self, shelf: str) -> None:
        try:
            deque(self._concurrently(self._send, self._outbox.names(shelf)), maxlen=0)
        except StoreError as error:
            raise StoreError(f"{error}. Finished entries wait in {self._outbox.root} for the next run") from error

    def _send(self, name: str) -> None:
        data = self._outbox.get(name)
        if data is not None:  # otherwise another process on this host has sent it
            with self._explained("write to"):
                self._put_unless_taken(self._prefix + name, data)
            self._outbox.delete([name])

    def _put_unless_taken(self, key: str, data: bytes) -> None:
        for attempts_left in reversed(range(_CONFLICT_ATTEMPTS)):
            try:
                self._client.put_object(Bucket=self._bucket, Key=key, Body=data, IfNoneMatch="*")
                return
            except ClientError as error:
                code = error.response["Error"].get("Code")
                if code == "PreconditionFailed":
                    return
                # A conflict means that another write of this key is under way, and it may yet fail.
                if code != "ConditionalRequestConflict" or not attempts_left:
                    raise

    def _concurrently(self, call: Callable[[str], Result], names: Iterable[str]) -> Iterator[Result]:
        """In order, and only so far ahead that memory stays bounded."""
        _ = self._client  # made here, because making one is not thread-safe
        ahead: deque[Future[Result]] = deque()
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            for name in names:
                ahead.append(pool.submit(call, name))
                if len(ahead) == _CONNECTIONS:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    @cached_property
    def _client(self) -> Any:
        retries = {"mode": "standard", "total_max_attempts": int(os.environ.get("AWS_MAX_ATTEMPTS", 5))}
        config = Config(connect_timeout=10, read_timeout=30, retries=retries, max_pool_connections=_CONNECTIONS)
        with self._explained("open"):
            return boto3.Session().client("s3", config=config)

    @cached_property
    def _outbox(self) -> Folder:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return Folder(cache / "preaction" / "outbox" / digest([self._bucket, self._prefix]))

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:  # whose text may quote the endpoint's password
            raise StoreError(f"cannot {verb} the store at {self._location}: {hosts_only(str(error))}") from None
