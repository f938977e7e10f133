from ._detector import NoveltyDetector as NoveltyDetector
