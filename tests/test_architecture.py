"""The rules of docs/architecture.md, checked on every import statement, those inside functions too."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in (ROOT / "harness").rglob("*.py")
}


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in TREES else node.module for name in named)


IMPORTS = {name: set(imports_of(tree)) for name, tree in TREES.items()}


def importers_of(package):
    return {name for name, found in IMPORTS.items() if any(f"{each}.".startswith(f"{package}.") for each in found)}


def test_there_is_no_import_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= set(TREES)  # it raises on a circle


@pytest.mark.parametrize(
    ("package", "allowed"),
    [("transformers", "harness.engine"), ("peft", "harness.engine"), ("pytest", "harness.plugin")],
)
def test_a_library_stays_in_its_own_part(package, allowed):
    assert importers_of(package)
    assert all(name.startswith(allowed) for name in importers_of(package))


def test_the_harness_uses_no_code_of_the_fixtures():
    assert not importers_of("preaction_fixtures")


@pytest.mark.parametrize("package", ["harness.engine", "harness.monitors", "harness.studies", "harness.report"])
def test_gates_and_statistics_know_nothing_of_models(package):
    arrays_only = ("harness.gates", "harness.stats", "harness.probes", "harness.evidence")
    assert not [name for name in importers_of(package) if name.startswith(arrays_only)]


def test_no_two_classes_share_a_name():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
