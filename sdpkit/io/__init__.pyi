from ._directory import load_folder as load_folder
from ._history import load_history as load_history
from ._recording import read_recording as read_recording
