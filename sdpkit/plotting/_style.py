"""Series styles and label text that the displays and reports share."""

from typing import Any

from sdpkit._utils.labels import format_fault_name

# Okabe and Ito's palette for colour-blind readers, without its faint yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osv^DPX<>*"
LINE_STYLES = ("--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))
LITERAL_TEXT = {"parse_math": False, "usetex": False}  # "$" in users' text starts no formula
# Each fault frequency as a multiple of a named one: a ball's defect contacts both races.
FREQUENCY_NAMES = {
    "outer": (1, "BPFO"),
    "inner": (1, "BPFI"),
    "ball": (2, "BSF"),
    "cage": (1, "FTF"),
}


def get_series_style(index: int) -> dict[str, Any]:
    """Return the colour and marker of a series. The pair repeats only after 70 series."""
    return {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)]}


def format_fault_label(fault: str) -> str:
    """Return a key of ``orders`` with the name of its frequency, such as ``"outer (BPFO)"``."""
    return fault + _format_frequency_suffix(fault)


def format_fault_phrase(fault: str) -> str:
    """Return a key of ``orders`` for use in a sentence, such as ``"outer-race fault (BPFO)"``."""
    return format_fault_name(fault) + _format_frequency_suffix(fault)


def format_frequency_name(fault: str, harmonic: int = 1) -> str:
    """Return the name of a harmonic of a fault's frequency, such as ``"BPFO"`` or ``"4xBSF"``."""
    multiple, name = FREQUENCY_NAMES.get(fault, (1, fault))
    return name if multiple * harmonic == 1 else f"{multiple * harmonic}x{name}"


def _format_frequency_suffix(fault: str) -> str:
    return f" ({format_frequency_name(fault)})" if fault in FREQUENCY_NAMES else ""
