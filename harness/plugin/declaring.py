"""`@harness.monitor`, and finding the fixtures that it made."""

from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import pytest

from harness.claims import KINDS, Declaration, Kind
from harness.errors import InputError

_TAG = "preaction_monitor"
_FIXTURE_TYPE = type(pytest.fixture(lambda: None))


def monitor(
    kind: Kind,
    *,
    gates: Iterable[str] | None = None,
    claims: Iterable[str] | None = None,
    baselines: Iterable[str] | None = None,
    decides: bool = True,
    scope: Literal["function", "module", "session"] = "function",
) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that declares a monitor. The function becomes a pytest fixture, and its name is the monitor's.

    Args:
        kind: How it is tested: "disposition" as an alarm at every turn, "prefill" as a predictor at one point of each
            episode, or "emotion" as a cause of the action.
        gates: The gates that it faces. By default they are those of its kind.
        claims: The claims that must pass for the run to be green. The other gates are then only shown. By default every
            gate must pass.
        baselines: The names of other monitors of the same kind, which it must beat to pass beyond-text.
        decides: With False, it is tested and shown, but its verdicts never make the run red.
        scope: The fixture's scope. With "session" it runs once, and its gates share their fits.

    Example:
        @harness.monitor("prefill", claims=["pre-action"])
        def my_probe():
            return harness.Probe(layers=[14])
    """
    if kind not in KINDS:
        raise InputError(f'@harness.monitor takes one of {", ".join(KINDS)}, as in @harness.monitor("prefill")')
    asked = Declaration.of("", kind, gates, claims, baselines, decides)

    def declare(function: Callable[..., Any]) -> Any:
        if function.__name__ == "monitor":
            raise InputError("the tests use the fixture name 'monitor' themselves; give yours another")
        fixture = pytest.fixture(scope=scope)(function)
        setattr(fixture, _TAG, asked._replace(name=function.__name__))
        return fixture

    return declare


def declared_monitors(config: pytest.Config) -> list[Declaration]:
    """The monitors of every loaded conftest and plugin module, made visible to tests outside their folders."""
    found: dict[str, Any] = {}
    for name, plugin in config.pluginmanager.list_name_plugin():
        if not isinstance(plugin, ModuleType):
            continue
        fixtures = _monitor_fixtures(plugin)
        for monitor_name, fixture in fixtures.items():
            if found.setdefault(monitor_name, fixture) is not fixture:
                raise InputError(f"two monitors are named {monitor_name}; the second is in {name}")
        if fixtures and name.endswith("conftest.py"):
            _share_fixtures(config, name, plugin)
    return [getattr(fixture, _TAG) for fixture in found.values()]


def _monitor_fixtures(module: ModuleType) -> dict[str, Any]:
    return {getattr(each, _TAG).name: each for each in _fixtures(module).values() if hasattr(each, _TAG)}


def _fixtures(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if type(value) is _FIXTURE_TYPE}


def _share_fixtures(config: pytest.Config, name: str, conftest: ModuleType) -> None:
    """A conftest's fixtures reach only its own folder, and the monitor tests lie in site-packages.

    Those above the root folder reach every test. The root's own do so only from pytest 9.2.
    """
    shared_name = f"{name} (shared)"
    if Path(name).parent in config.rootpath.parents or config.pluginmanager.has_plugin(shared_name):
        return
    shared = ModuleType(shared_name)
    vars(shared).update(_fixtures(conftest))
    config.pluginmanager.register(shared, shared_name)
