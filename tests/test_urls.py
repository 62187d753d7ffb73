import traceback

import pytest

from harness.engine.spec import ModelSpec
from harness.errors import HarnessError
from harness.profile import load_profile
from harness.store import Store
from harness.urls import hosts_only

SECRET = "hunter2"


@pytest.mark.parametrize(
    "url", ["me:{}@host:1", "me:a/{}@b@host:1/", "{}@host:1", "host:1/{}/v1", "host:1?token={}", "host:1#{}"]
)
def test_only_the_host_is_shown(url):
    assert hosts_only(f'cannot reach "https://{url.format(SECRET)}" now') == 'cannot reach "https://host:1" now'


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: Store(f"s3://KEY:{SECRET}@bucket/prefix"),
        lambda: Store(f"s3://KEY:a/{SECRET}@bucket"),
        lambda: Store(f"s3://bucket/prefix?token={SECRET}"),
        lambda: Store(f"gs://me:{SECRET}@bucket"),
        lambda: ModelSpec(f"https://me:{SECRET}@hub.invalid/lab/model"),
        lambda: ModelSpec(f"me:{SECRET}@hub.invalid/lab/model"),
        lambda: ModelSpec("lab/model", adapter=f"https://hub.invalid/lab/adapter?token={SECRET}"),
        lambda: load_profile({"model": {"name": f"https://me:{SECRET}@hub.invalid/lab/model"}}),
        lambda: load_profile({"prefill": {"judge": {"kind": "bedrock", "endpoint_url": [f"https://me:{SECRET}@a"]}}}),
    ],
)
def test_a_refusal_repeats_no_secret(attempt):
    with pytest.raises(HarnessError) as refusal:
        attempt()
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


def test_an_s3_endpoint_s_password_reaches_no_error(bucket, s3_server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.url.replace("://", f"://me:{SECRET}@"))
    s3_server.cut = True
    with pytest.raises(HarnessError) as refusal:
        Store(f"s3://{bucket.name}").usage()
    assert SECRET not in "".join(traceback.format_exception(refusal.value))
