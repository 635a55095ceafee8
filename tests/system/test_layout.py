"""The tests' own layout: where a file lies, and what it may import."""

import ast

from tests.support.builders import ROOT

TESTS = ROOT / "tests"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden_imports(folder, watched, allowed):
    paths = list(folder.rglob("*.py"))
    assert paths
    return [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in imports(path)
        if name.startswith(watched) and not name.startswith(allowed)
    ]


def test_tests_share_only_support_and_the_references():
    ours = "tests", "test_", "conftest", "."
    assert forbidden_imports(TESTS, ours, ("tests.support.", "tests.reference.")) == []


def test_the_references_know_only_the_graph():
    ours, allowed = ("cldarknet", "tests", "tools"), ("cldarknet.graph.", "tests.reference.")
    assert forbidden_imports(TESTS / "reference", ours, allowed) == []


def test_each_folder_is_named_after_a_package():
    packages = {path.parent.name for path in ROOT.glob("cldarknet/*/__init__.py")}
    folders = {path.relative_to(TESTS).parts[0] for path in TESTS.glob("*/**/test_*.py")}
    assert folders - packages <= {"golden", "stored", "system"}
