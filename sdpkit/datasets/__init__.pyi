from ._bearing_generator import make_bearing_signals as make_bearing_signals
from ._cwru import fetch_cwru as fetch_cwru
from ._machine_generator import make_machine_signals as make_machine_signals
from ._ottawa import fetch_ottawa as fetch_ottawa
