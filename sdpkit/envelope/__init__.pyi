from ._base import fault_orders as fault_orders
from ._classifier import FaultFrequencyClassifier as FaultFrequencyClassifier
from ._features import EnvelopeFeatures as EnvelopeFeatures
from ._spectrum import EnvelopeSpectrum as EnvelopeSpectrum
from ._spectrum import envelope_spectrum as envelope_spectrum
