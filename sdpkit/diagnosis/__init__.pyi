from ._diagnose import diagnose as diagnose
from ._result import Diagnosis as Diagnosis
