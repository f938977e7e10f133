"""The healthy snapshots' levels, deviations from them, and their cross-validated scatter."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit.monitoring._features import Band
from sdpkit.monitoring._tuning import MonitorTuning


class Levels(NamedTuple):
    """The values of one snapshot that are compared with the baseline. Levels are in dB."""

    bands: np.ndarray  # (sensors, bands)
    kurtosis: np.ndarray  # (sensors,)
    velocities: np.ndarray  # (sensors, 3): overall, at 1x and at 2x; NaN if not measured
    rpm: float  # NaN without a speed channel


class BaselineDeviation(NamedTuple):
    """One sensor's increases over the baseline, in dB."""

    broadband: float  # of the median band
    rms: float
    kurtosis: float
    velocity: float  # NaN if not measured, like the next two
    velocity_1x: float
    velocity_2x: float
    rms_over_min: float  # relative to the lowest of the operating condition, not the highest
    max_band_increase: float  # relative to the median band
    max_band_deviation: float  # likewise, in either direction
    bands: np.ndarray  # (bands,)


_rename_baseline_fields = rename_fields(
    bands="band_levels",
    kurtosis="kurtosis_db",
    similar="radius_ratio",
    gain_slack_db="gain_tolerance_db",
)


def _add_unmeasured_levels(params: dict[str, Any], state: dict[str, Any]) -> None:
    shape = params["kurtosis_db"].shape
    params.update(velocity_levels=np.full((*shape, 3), np.nan), speeds=np.full(shape[0], np.nan))


@saved_as("baseline", upgrades=[_rename_baseline_fields, _add_unmeasured_levels])
@dataclass(eq=False, repr=False)
class Baseline:
    """The healthy snapshots. A spectrum in dB is its mean, the *gain*, plus a zero-mean *shape*."""

    band_levels: np.ndarray  # (snapshots, sensors, bands): this and the next three stack Levels
    kurtosis_db: np.ndarray
    velocity_levels: np.ndarray
    speeds: np.ndarray
    velocity_band: Band | None = None
    min_length: int = 0  # of the snapshots, in samples
    min_neighbors: int = 3  # the distance to the last of this many nearest shapes,
    radius_ratio: float = 1.3  # times this, is the radius of one operating condition
    max_radius_ratio: float = math.inf  # to the nearest distance, for conditions of few snapshots
    gain_tolerance_db: float = 1.0  # a larger drop of the gain is subtracted from a band's increase

    def __post_init__(self) -> None:
        self._gains = self.band_levels.mean(axis=2)
        self._shapes = self.band_levels - self._gains[..., None]
        self._total_levels = sum_levels(self.band_levels)
        self._median_levels = np.median(self._total_levels, axis=0)

    def compute_distances(self, levels: Levels, tuning: MonitorTuning) -> np.ndarray:
        """Return ``(sensors, snapshots)`` distances of shape in dB: infinite at another speed."""
        shapes = levels.bands - levels.bands.mean(axis=1, keepdims=True)
        distances = np.sqrt(np.mean(np.square(self._shapes - shapes), axis=2)).T
        speed_errors = np.abs(self.speeds - levels.rpm)  # NaN without a speed channel
        max_error = max(tuning.speed_tolerance * levels.rpm, speed_errors.min())
        distances[:, speed_errors > max_error] = np.inf
        return distances

    def compute_deviations(self, levels: Levels, tuning: MonitorTuning) -> list[BaselineDeviation]:
        """Compare each sensor with the snapshots at its speed that have the nearest shapes.

        The reference is the maximum over these neighbours, so that every load, speed and sensor
        mounting in the baseline is normal.
        """
        deviations = []
        for sensor, distances in enumerate(self.compute_distances(levels, tuning)):
            nearest = np.sort(distances[np.isfinite(distances)])[: self.min_neighbors]
            radius = min(
                self.radius_ratio * nearest[-1], self.max_radius_ratio * (nearest[0] or np.inf)
            )
            neighbors = np.flatnonzero(distances <= radius)
            deviations.append(self._compare_sensor(levels, sensor, neighbors, tuning))
        return deviations

    def _compare_sensor(
        self, levels: Levels, sensor: int, neighbors: np.ndarray, tuning: MonitorTuning
    ) -> BaselineDeviation:
        band_gains = levels.bands[sensor] - self._shapes[neighbors, sensor].mean(axis=0)
        gain, neighbor_gains = np.median(band_gains), self._gains[neighbors, sensor]
        # If all other bands decrease, a constant band has not increased.
        gain_drop = max(0, neighbor_gains.min() - gain - self.gain_tolerance_db)
        total_level, totals = (
            sum_levels(levels.bands[sensor]),
            self._total_levels[neighbors, sensor],
        )
        velocities = np.fmax.reduce(self.velocity_levels[neighbors, sensor])
        # A harmonic that was lost in the noise has no meaningful level of its own.
        velocities = np.maximum(velocities, velocities[0] + tuning.harmonic_floor_db)
        velocity, velocity_1x, velocity_2x = levels.velocities[sensor] - velocities
        return BaselineDeviation(
            broadband=gain - neighbor_gains.max(),
            rms=total_level - max(totals.max(), self._median_levels[sensor]),
            kurtosis=levels.kurtosis[sensor] - self.kurtosis_db[neighbors, sensor].max(),
            velocity=velocity,
            velocity_1x=velocity_1x,
            velocity_2x=velocity_2x,
            rms_over_min=total_level - totals.min(),
            max_band_increase=band_gains.max() - gain - gain_drop,
            max_band_deviation=np.abs(band_gains - gain).max(),
            bands=band_gains - neighbor_gains.mean(),
        )

    def cross_validate(self, tuning: MonitorTuning) -> dict[str, np.ndarray]:
        """Return each scalar of ``BaselineDeviation`` for held-out ``(snapshots, sensors)``.

        A step in the spectrum starts an interval of another operating condition, and each half of
        each interval is held out in turn. So a drift causes large deviations, and steps do not.
        """
        indices, deviations = np.arange(len(self.speeds)), []
        steps = np.sqrt(np.square(np.diff(self._shapes, axis=0)).mean(axis=(1, 2)))
        starts = 1 + np.flatnonzero(steps > self.radius_ratio * np.median(steps))
        for interval in np.split(indices, starts):
            for held_out in np.array_split(interval, min(2, len(interval))):
                train = self._select_snapshots(np.delete(indices, held_out))
                deviations += [
                    train.compute_deviations(self._get_levels(k), tuning) for k in held_out
                ]
        scalars = np.array([[sensor[:-1] for sensor in snapshot] for snapshot in deviations])
        return dict(zip(BaselineDeviation._fields[:-1], np.moveaxis(scalars, 2, 0), strict=True))

    def _get_levels(self, index: Any) -> Levels:
        arrays = (self.band_levels, self.kurtosis_db, self.velocity_levels, self.speeds)
        return Levels(*(array[index] for array in arrays))

    def _select_snapshots(self, indices: np.ndarray) -> Self:
        names = ("band_levels", "kurtosis_db", "velocity_levels", "speeds")
        return replace(self, **{name: getattr(self, name)[indices] for name in names})


def sum_levels(levels: np.ndarray) -> Any:
    """Return the level ``(...)`` of the total power of ``(..., bands)``, both in dB."""
    return 10 * np.log10(np.sum(10 ** (levels / 10), axis=-1))
