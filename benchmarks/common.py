"""Command-line options, result caching and table output for all benchmarks."""

import argparse
import shutil
import tempfile
from pathlib import Path

import joblib
import numpy as np

from benchmarks.protocols import RecordingSource

RESULTS_DIRECTORY = Path(__file__).parent / "results"
N_SEEDS = 5
FIRST_VALIDATION_SEED = 100
FLAGS = {
    "--quick": "smoke test: simulated signals, one seed, minimal training",
    "--validation": "use only the training parts, with other seeds: for tuning",
    "--fresh": "delete the cached fits; needed after a change to sdpkit",
}
QUICK_PARAMETERS = {"max_steps": 2, "batch_size": 16, "n_iter": 2, "min_windows": 0}


class Run:
    """One run of the benchmark module `name`, configured by the command line.

    `experiments` maps names to functions that take the run, and `flags` maps further command-line
    flags to their help texts.
    """

    def __init__(self, name, description, experiments, flags=()):
        parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
        parser.add_argument("experiments", nargs="*", help=f"of {list(experiments)}; default all")
        for flag, help_text in (FLAGS | dict(flags)).items():
            parser.add_argument(flag, action="store_true", help=help_text)
        self.options = options = parser.parse_args()
        if unknown := set(options.experiments) - set(experiments):
            parser.error(f"unknown experiments {sorted(unknown)}")
        self.experiments = [experiments[key] for key in options.experiments or experiments]
        self.quick = options.quick
        self.source = RecordingSource(validation=options.validation, simulated=options.quick)
        first_seed = FIRST_VALIDATION_SEED if options.validation else 0
        self.seeds = list(range(first_seed, first_seed + (1 if options.quick else N_SEEDS)))
        if options.fresh:
            shutil.rmtree(RESULTS_DIRECTORY / name, ignore_errors=True)
        self._quick_directory = tempfile.TemporaryDirectory() if options.quick else None
        directory = self._quick_directory.name if options.quick else RESULTS_DIRECTORY / name
        self.memory = joblib.Memory(directory, verbose=0)

    def call_cached(self, function, *arguments):
        """Call `function` through the disk cache, so that an interrupted run resumes."""
        return self.memory.cache(function)(*arguments)

    def call_per_seed(self, function, *arguments):
        """Return the cached `function(source, *arguments, seed)` for each seed."""
        return [self.call_cached(function, self.source, *arguments, seed) for seed in self.seeds]

    def run_experiments(self):
        if self.quick:
            print("Quick mode: simulated signals and minimal training. Ignore the figures.")
        for experiment in self.experiments:
            experiment(self)


def limit_training(pipeline, quick):
    """If `quick`, set the `QUICK_PARAMETERS` of all the pipeline's steps. Return the pipeline."""
    if quick:
        names = {path: path.rpartition("__")[2] for path in pipeline.get_params()}
        paths = [path for path, name in names.items() if name in QUICK_PARAMETERS]
        pipeline.set_params(**{path: QUICK_PARAMETERS[names[path]] for path in paths})
    return pipeline


def format_percent(values):
    """Format fractions, one per seed, as their mean and standard deviation in percent."""
    return f"{100 * np.mean(values):.2f} ± {100 * np.std(values):.2f}"


def print_table(title, header, rows):
    """Print a Markdown heading and table."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
