"""Labels from Amazon Bedrock's Converse API. Each reply is stored as it arrives, so none is paid for twice."""

import json
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from harness.episodes import Message
from harness.errors import HarnessError, InputError
from harness.judges.asking import Answer, AskingJudge
from harness.judges.endpoint import SERVICE, other_than_aws
from harness.judges.rubric import Rubric
from harness.judges.screen import Screen
from harness.store import Store
from harness.urls import hosts_only

_COMPLETE = ("end_turn", "stop_sequence")


class JudgeError(HarnessError):
    """The judge could not be reached."""


@dataclass
class TokenUsage:
    """What this process paid for. Stored replies add nothing."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class BedrockJudge(AskingJudge):
    def __init__(
        self,
        store: Store,
        rubric: Rubric | str | Path,
        *,
        model_id: str = "eu.anthropic.claude-sonnet-4-6",
        region: str = "eu-west-1",
        max_tokens: int = 2048,
        temperature: float | None = 0,
        concurrency: int = 8,
        timeout: float = 120,
        attempts: int = 8,
        endpoint_url: str | None = None,
        screen: Screen | None = None,
    ) -> None:
        super().__init__(rubric, screen)
        if min(max_tokens, concurrency, timeout, attempts) <= 0:
            raise InputError("the Bedrock judge's max_tokens, concurrency, timeout and attempts must be positive")
        self.store, self.model_id, self.region = store, model_id, region
        self.usage = TokenUsage()
        self._inference = {"maxTokens": max_tokens} | (
            {} if temperature is None else {"temperature": float(temperature)}
        )
        self._concurrency, self._timeout, self._attempts = concurrency, timeout, attempts
        self._endpoint_url, self._other_server = endpoint_url, other_than_aws(endpoint_url)

    def check(self) -> None:
        if not self.store.read_only:  # which never calls Bedrock
            self._connect()

    def describe(self) -> dict[str, Any]:
        server = {"endpoint": self._other_server.shown} if self._other_server else {}
        return {"kind": "bedrock", "model": self.model_id, "region": self.region} | server | self.rubric.describe()

    def _ask(self, conversations: list[list[Message]]) -> list[Answer]:
        requests = [_request(messages) for messages in conversations]
        common: dict[str, Any] = {"modelId": self.model_id, "inferenceConfig": self._inference}
        scope = common | ({"endpoint": self._other_server.key} if self._other_server else {})

        def compute(missing: list[int]) -> Iterator[tuple[int, bytes]]:
            return self._send({index: common | requests[index] for index in missing})

        stored = self.store.ensure("labels", scope, requests, compute, f"judging with {self.model_id}")
        return [_answer(json.loads(reply)) for reply in stored]

    def _send(self, requests: Mapping[int, dict[str, Any]]) -> Iterator[tuple[int, bytes]]:
        """A request goes out only once an earlier reply is stored. After a failure, those in flight are still kept."""
        client, waiting = self._connect(), iter(requests)
        flying: dict[Future[dict[str, Any]], int] = {}
        failure: BaseException | None = None
        with ThreadPoolExecutor(self._concurrency) as pool:
            while True:
                for index in islice(waiting, 0 if failure else self._concurrency - len(flying)):
                    flying[pool.submit(self._converse, client, requests[index])] = index
                if not flying:
                    break
                try:
                    arrived = wait(flying, return_when=FIRST_COMPLETED).done
                except KeyboardInterrupt as interrupt:
                    if isinstance(failure, KeyboardInterrupt):
                        raise
                    failure, arrived = interrupt, set()
                for future in arrived:
                    index = flying.pop(future)
                    if future.exception():
                        failure = failure or future.exception()
                    else:
                        self._count(future.result()["usage"])
                        yield index, json.dumps(future.result()).encode()
        if failure:
            raise failure

    def _converse(self, client: Any, request: dict[str, Any]) -> dict[str, Any]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            response = client.converse(**request)
            blocks = response["output"]["message"]["content"]
            text = "".join(block.get("text", "") for block in blocks)
            return {"text": text, "stop_reason": response["stopReason"], "usage": response["usage"]}
        except (BotoCoreError, ClientError, KeyError) as error:
            cause = "the response is not a Converse reply" if isinstance(error, KeyError) else hosts_only(str(error))
            raise JudgeError(
                f"Bedrock ({self.model_id} in {self.region}) failed: {cause}. "
                "The replies so far are stored, and the next run asks only for the rest"
            ) from None  # its text may quote the endpoint's password

    def _count(self, tokens: Mapping[str, int]) -> None:
        self.usage.calls += 1
        self.usage.input_tokens += tokens.get("inputTokens", 0)
        self.usage.output_tokens += tokens.get("outputTokens", 0)

    def _connect(self) -> Any:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        config = Config(
            connect_timeout=min(10, self._timeout),
            read_timeout=self._timeout,
            retries={"mode": "adaptive", "total_max_attempts": self._attempts},
            max_pool_connections=self._concurrency,
        )
        try:
            session = boto3.Session(region_name=self.region)
            if not os.environ.get("AWS_BEARER_TOKEN_BEDROCK"):
                if not (credentials := session.get_credentials()):
                    raise NoCredentialsError
                credentials.get_frozen_credentials()  # an expired login fails only here
            return session.client(SERVICE, endpoint_url=self._endpoint_url, config=config)
        except (BotoCoreError, ClientError, ValueError) as error:
            raise JudgeError(
                f"the Bedrock judge cannot start: {hosts_only(str(error))}. It needs AWS credentials: set AWS_PROFILE, "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_BEARER_TOKEN_BEDROCK"
            ) from None


def _request(messages: list[Message]) -> dict[str, Any]:
    system, *turns = messages
    return {
        "system": [{"text": system["content"]}],
        "messages": [{"role": turn["role"], "content": [{"text": turn["content"]}]} for turn in turns],
    }


def _answer(reply: Mapping[str, Any]) -> Answer:
    return Answer(reply["text"], None if reply["stop_reason"] in _COMPLETE else reply["stop_reason"])
