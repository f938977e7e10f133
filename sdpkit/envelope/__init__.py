"""Envelope analysis: diagnosis from the frequencies at which bearing faults repeat.

``_channel_analysis`` passes each sensor channel through these stages:

1. ``_band_spectra``: whiten, demodulate many bands, and compute each envelope's order spectrum.
2. ``_candidates``: estimate the shaft speed, and propose frequencies and bands for each fault.
3. ``_candidate_features``: measure the spectra around each candidate.
4. ``_scoring``: combine the output of ``_network`` and the modulation depth into a strength.
5. ``_abstention``: detect signals that must be ``"unknown"`` rather than ``"healthy"``.

``_evidence`` then combines a row's channels, and ``_tuning`` holds the stages' tuned values.

An *order* is a multiple of the mean shaft frequency that the caller gave. A *ratio* is spectral
power over the local noise floor. A *depth* is an amplitude over the envelope's mean.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
