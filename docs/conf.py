"""The manual: sphinx-build -W docs docs/_build. The build runs the examples, and is offline."""

import inspect

from sphinx_gallery.sorting import ExplicitOrder

import sdpkit

project = "sdpkit"
author = copyright = "The sdpkit developers"
release = sdpkit.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
html_theme = "furo"
html_title = f"sdpkit {release}"
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False


def list_methods(name: str) -> list[str]:
    """Return the public methods that a class has from sdpkit, and not from scikit-learn."""
    cls = getattr(sdpkit, name)
    bases = [base for base in cls.__mro__ if base.__module__.startswith("sdpkit")]
    return sorted(
        {
            method
            for base in bases
            for method in vars(base)
            if not method.startswith(("_", "set_", "get_"))
            and inspect.isroutine(getattr(cls, method))
            and callable(getattr(cls, method))  # a cached_property is a routine too
        }
    )


autosummary_context = {"list_methods": list_methods}

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": ExplicitOrder(
        [
            "quickstart.py",
            "own_files.py",
            "leakage.py",
            "no_labels.py",
            "fusion_sdp_paper.py",
            "dual_stream_paper.py",
            "*",
        ]
    ),
    "abort_on_example_error": True,
    "capture_repr": (),
    "download_all_examples": False,
    "remove_config_comments": True,
    "write_computation_times": False,
}
# autosummary_context holds a function, which Sphinx cannot keep between builds.
suppress_warnings = ["config.cache"]
