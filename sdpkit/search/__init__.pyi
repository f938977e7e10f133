from ._bat import bat_minimize as bat_minimize
from ._fitness import DotPatternFitness as DotPatternFitness
from ._fitness import compute_neg_similarity as compute_neg_similarity
from ._fitness import compute_separation as compute_separation
from ._search import BatSDPSearchCV as BatSDPSearchCV
