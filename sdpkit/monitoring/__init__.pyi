from ._indicators import ConditionIndicators as ConditionIndicators
from ._monitor import HealthMonitor as HealthMonitor
