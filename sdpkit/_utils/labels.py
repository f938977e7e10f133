"""The class labels with a special meaning: healthy, and unknown for an abstention."""

from typing import Any

import numpy as np

HEALTHY, UNKNOWN = "healthy", "unknown"
HEALTHY_NAMES = {HEALTHY, "normal", "good", "ok", "sound", "baseline", "nominal", "h", "n", "0"}
HEALTHY_NAMES |= {"health", "none", "nofault", "undamaged", "intact"}


def get_unknown_label(classes: np.ndarray) -> Any:
    """Return the label of an abstention: ``"unknown"``, or -1, or less if that is a class."""
    is_text = classes.dtype.kind in "USOT" and isinstance(classes[0], str)
    return UNKNOWN if is_text else min(int(classes.min()), 0) - 1


def normalize_label(label: Any) -> str:
    """Return a label in lower case, without spaces and punctuation."""
    return "".join(filter(str.isalnum, str(label))).casefold()


def is_healthy_label(label: Any) -> bool:
    """Return whether a label is 0 or one of ``HEALTHY_NAMES``."""
    return bool(label == 0) or normalize_label(label) in HEALTHY_NAMES


def format_fault_name(fault: str) -> str:
    """Return a key of ``orders`` as a phrase, such as ``"inner-race fault"``."""
    return f"{fault}-race fault" if fault in ("inner", "outer") else f"{fault} fault"
