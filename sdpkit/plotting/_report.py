"""Self-contained HTML reports, rendered from the Jinja2 templates in ``templates/``."""

import base64
import html
import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from sdpkit.plotting._axes import import_pyplot
from sdpkit.plotting._style import format_fault_label, format_fault_phrase

FIGURE_DPI = 130


@dataclass
class EncodedFigure:
    """A figure whose ``str`` is base64-encoded PNG. It is drawn only if a report shows it."""

    plot: Callable[[Any], Any]
    size: tuple[float, float]

    def __str__(self) -> str:
        figure = import_pyplot().Figure(figsize=self.size, layout="constrained")
        self.plot(figure.add_subplot())
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=FIGURE_DPI, metadata={"Software": None})
        return base64.b64encode(buffer.getvalue()).decode()


def encode_figure(plot: Callable[[Any], Any], size: tuple[float, float]) -> EncodedFigure:
    """Return ``plot(ax)`` at ``size`` inches for a report, unregistered with pyplot."""
    return EncodedFigure(plot, size)


class Report(NamedTuple):
    """A template, and its variables. Their text is escaped."""

    template_name: str
    variables: Mapping[str, Any]

    def render_fragment(self) -> str:
        """Return the report as one HTML element, for notebooks."""
        return TEMPLATES.get_template(self.template_name).render(self.variables)

    def render_block(self, name: str) -> str:
        """Return one of the template's blocks, which must have no markup, as plain text."""
        template = TEMPLATES.get_template(self.template_name)
        context = template.new_context(dict(self.variables))
        return html.unescape(" ".join("".join(template.blocks[name](context)).split()))

    def render_page(self, path: str | os.PathLike | None) -> str | None:
        """Write the HTML page to ``path``, or return it if ``path`` is None."""
        template = TEMPLATES.get_template("page.html")
        page = template.render(self.variables, template_name=self.template_name)
        if path is None:
            return page
        Path(path).expanduser().write_text(page, "utf-8")
        return None


def format_number(value: float, decimals: int = 2) -> str:
    return "" if pd.isna(value) else f"{value:.{decimals}f}"


def format_level(value: float) -> str:
    """Return three significant digits without an exponent, or nothing for NaN."""
    if pd.isna(value):
        return ""
    return np.format_float_positional(round(value, 6), precision=3, fractional=False, trim="-")


def format_time(time: Any) -> str:
    return time.strftime("%Y-%m-%d %H:%M") if isinstance(time, pd.Timestamp) else str(time)


def format_setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {format_setting(item)}" for key, item in value.items())
    return f"{value:.6g}" if isinstance(value, float) else str(value)


FILTERS = (
    format_number,
    format_level,
    format_time,
    format_setting,
    format_fault_label,
    format_fault_phrase,
)
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sdpkit.plotting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update({function.__name__: function for function in FILTERS})
