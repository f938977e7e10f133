from ._saving import load_model as load_model
from ._saving import save_model as save_model
