"""The severity scale of diagnoses and trends, and its relation to the zones of ISO 20816-3."""

from collections.abc import Iterable

from sdpkit._utils.labels import UNKNOWN

NORMAL, WATCH, ALARM, DANGER = "normal", "watch", "alarm", "danger"
# In ascending urgency. "unknown" outranks "normal", which it cannot confirm, but hides no finding.
SEVERITIES = (NORMAL, UNKNOWN, WATCH, ALARM, DANGER)
# Zone B permits unrestricted operation, zone C a limited period, and zone D causes damage.
ZONE_SEVERITIES = {"A": NORMAL, "B": NORMAL, "C": ALARM, "D": DANGER}
SEVERITY_ACTIONS = {
    DANGER: "Stop the machine or reduce its load as soon as that is safe.",
    ALARM: "Plan maintenance, and measure more often until then.",
    WATCH: "Measure again soon, to confirm the finding.",
    NORMAL: "No action is needed. Measure again at the usual interval.",
}


def get_zone_severity(zone: str) -> str:
    """Return the severity of a zone, ``"A"`` to ``"D"``. Any other value gives ``"unknown"``."""
    return ZONE_SEVERITIES.get(zone, UNKNOWN)


def get_max_severity(severities: Iterable[str]) -> str:
    """Return the most urgent of ``severities``, or ``"unknown"`` if there is none.

    >>> get_max_severity(["normal", "unknown"]), get_max_severity(["watch", "unknown"])
    ('unknown', 'watch')
    """
    return max(severities, key=SEVERITIES.index, default=UNKNOWN)
