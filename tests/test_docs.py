"""Each page's code in the README and the manual runs in an empty directory, and prints as shown."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

import sdpkit

ROOT = Path(__file__).parent.parent
NUMBER = re.compile(r"(\d+\.\d+)")
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
OPTIONAL_MODULES = ("onnxruntime", "skada")  # not installed on Python 3.15
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(p.read_text("utf-8"))
]


def split_numbers(text):
    """Split a text into strings and decimal numbers, which may differ between processors."""
    return [float(part) if k % 2 else part for k, part in enumerate(NUMBER.split(text))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.filterwarnings("ignore:.*LeafSpec")  # torch's ONNX exporter, about its own code
def test_page_code_prints_the_expected_output(page, tmp_path, monkeypatch, capsys):
    plt = pytest.importorskip("matplotlib.pyplot")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    omitted_count = 0
    for code, expected in BLOCK.findall(page.read_text("utf-8")):
        if any(f"import {name}" in code and not find_spec(name) for name in OPTIONAL_MODULES):
            omitted_count += 1
            continue
        exec(compile(code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if expected:
            assert split_numbers(printed) == pytest.approx(split_numbers(expected), abs=0.05)
        for value in re.findall(r"^print\(.*\)  # (\[.*\])$", code, re.MULTILINE):
            assert value in printed
    plt.close("all")
    if omitted_count:
        pytest.skip(f"{omitted_count} code block(s) need {OPTIONAL_MODULES}; all others passed")


def test_api_reference_lists_all_public_names():
    listed = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    names = {name for name in sdpkit.__all__ if callable(getattr(sdpkit, name))}
    assert names - listed == set()
