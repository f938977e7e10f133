"""Imports between packages run one way, and use only public names or the shared packages."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import sdpkit

SHARED = {"_utils", "_validation", "signal"}  # any package may import their private modules
PAPERS_TOOLKIT = {"novelty", "preprocessing", "image", "search", "classification"}
DEPENDENCIES = {
    "_utils": set(),
    "_validation": {"_utils"},
    "signal": SHARED,
    "io": SHARED,
    "datasets": SHARED,
    "novelty": SHARED,
    "preprocessing": SHARED | {"novelty"},
    "decomposition": SHARED,
    "image": SHARED,
    "search": SHARED | {"image"},
    "classification": SHARED | {"preprocessing", "image", "search"},
    "envelope": SHARED,
    "monitoring": SHARED | {"io", "novelty", "envelope"},
    "pipelines": SHARED | PAPERS_TOOLKIT | {"envelope"},
    "persistence": SHARED,
    "diagnosis": SHARED | {"io", "novelty", "preprocessing", "envelope"},
    "plotting": SHARED | PAPERS_TOOLKIT | {"envelope", "monitoring", "diagnosis"},
}
PRIVATE_EXCEPTIONS = [["_timestamps", "parse_path_times"]]  # the monitor lists its own files
PACKAGE_ROOT = Path(sdpkit.__file__).parent
NAMED_TUPLE_ATTRIBUTES = {"_replace", "_fields", "_asdict"}


def parse_modules(package):
    return [ast.parse(path.read_text("utf-8")) for path in (PACKAGE_ROOT / package).glob("*.py")]


def iterate_imports(package):
    """Yield each import from sdpkit as (package, names, whether it is inside a function)."""
    for module in parse_modules(package):
        for node in ast.walk(module):
            if isinstance(node, ast.ImportFrom | ast.Import):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for root, *names in ((prefix + alias.name).split(".") for alias in node.names):
                    if root == "sdpkit" and names:
                        yield names[0], names[1:], node not in module.body


def test_all_packages_declare_their_dependencies():
    assert {path.parent.name for path in PACKAGE_ROOT.glob("*/*.py")} == set(DEPENDENCIES)


@pytest.mark.parametrize("package", DEPENDENCIES)
def test_imports_follow_the_declared_dependencies(package):
    for target, names, is_lazy in iterate_imports(package):
        if target == package or (target == "plotting" and is_lazy):  # as in a result's to_html
            continue
        assert target in DEPENDENCIES[package], f"{package} imports {target}"
        if target not in SHARED and names not in PRIVATE_EXCEPTIONS:
            assert not any(name.startswith("_") for name in names), (target, names)


@pytest.mark.parametrize("package", DEPENDENCIES)
def test_private_attributes_are_accessed_only_in_their_package(package):
    defined, accessed = set(NAMED_TUPLE_ATTRIBUTES), set()
    for node in (node for module in parse_modules(package) for node in ast.walk(module)):
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[:2] != "__":
            is_on_self = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
            (defined if is_on_self else accessed).add(node.attr)
    assert accessed <= defined


@pytest.mark.parametrize("package", [name for name in DEPENDENCIES if name[0] != "_"])
def test_public_names_are_importable_from_sdpkit(package):
    module = getattr(sdpkit, package)
    for name in module.__all__:
        assert getattr(sdpkit, name) is getattr(module, name)


def test_window_pipelines_load_neither_envelope_nor_monitoring():
    program = """
import sys, sdpkit as sk
sk.make_sdp_pipeline(), sk.make_dual_stream_pipeline(), sk.make_spectrum_pipeline()
print(*[name for name in sys.modules if name.startswith(("sdpkit.envelope", "sdpkit.monitoring"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
