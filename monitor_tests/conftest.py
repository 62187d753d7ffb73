"""The hooks that put every monitor before every gate of its kind, and the fixtures of the built-in monitors."""

from harness.plugin.suite import *  # noqa: F403
from preaction_fixtures.monitors import *  # noqa: F403
