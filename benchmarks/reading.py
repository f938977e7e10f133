"""Time ``read_recording`` against pandas' readers with the correct arguments.

Run as ``python -m benchmarks.reading``.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import sdpkit as sk

FS = 25_600
BLOCK_ROWS = 100_000
# name: (number of channels, whether there is a time column, arguments of pandas.read_csv)
TABLES = {
    "time and 3 channels": (3, True, {"sep": ",", "decimal": "."}),
    "the same, semicolons and decimal commas": (3, True, {"sep": ";", "decimal": ","}),
    "1 channel": (1, False, {"sep": ",", "decimal": "."}),
}


def write_table(path, n_rows, n_channels, has_time, sep, decimal, seed=0):
    """Write columns of white noise, after a time column if ``has_time``."""
    rng = np.random.default_rng(seed)
    line_format = sep.join(["%.8f"] * has_time + ["%.6f"] * n_channels) + "\n"
    with path.open("w") as file:
        print(*["Time (s)"] * has_time, *"xyz"[:n_channels], sep=sep, file=file)
        for start in range(0, n_rows, BLOCK_ROWS):
            times = np.arange(start, min(start + BLOCK_ROWS, n_rows)) / FS
            noise = rng.normal(size=(len(times), n_channels))
            block = np.column_stack([times, noise]) if has_time else noise
            text = line_format * len(block) % tuple(block.ravel().tolist())
            file.write(text.replace(".", decimal))


def measure_cpu_time(function):
    """Return the result of calling ``function``, and its CPU time in seconds."""
    start = time.process_time()
    return function(), time.process_time() - start


def compare_readers(name, read_with_pandas, read_with_sdpkit, n_repeats):
    """Print a table row with each reader's shortest time, and return both results."""
    pandas_time = sdpkit_time = np.inf
    for _ in range(n_repeats):
        pandas_result, seconds = measure_cpu_time(read_with_pandas)
        pandas_time = min(pandas_time, seconds)
        sdpkit_result, seconds = measure_cpu_time(read_with_sdpkit)
        sdpkit_time = min(sdpkit_time, seconds)
    ratio = sdpkit_time / pandas_time
    print(f"| {name} | {pandas_time:.2f} | {sdpkit_time:.2f} | {ratio:.2f} |", flush=True)
    return pandas_result, sdpkit_result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="100,000 rows, once")
    options = parser.parse_args()
    n_rows, n_repeats = (BLOCK_ROWS, 1) if options.quick else (options.rows, options.repeats)
    print(f"{n_rows:,} rows; CPU seconds, best of {n_repeats}\n")
    print("| table | pandas | read_recording | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for name, (n_channels, has_time, dialect) in TABLES.items():
            write_table(path, n_rows, n_channels, has_time, **dialect)
            readers = partial(pd.read_csv, path, **dialect), partial(sk.read_recording, path)
            frame, recording = compare_readers(name, *readers, n_repeats)
            assert np.array_equal(recording.data.T, frame.iloc[:, -n_channels:])
            assert recording.fs == (FS if has_time else None)

        path, n_lines = path.with_suffix(".jsonl"), n_rows // 10
        signal = np.random.default_rng(0).normal(size=n_lines)
        table = pd.DataFrame({"seconds": np.arange(n_lines) / FS, "x": signal})
        table.to_json(path, orient="records", lines=True)
        readers = partial(pd.read_json, path, lines=True), partial(sk.read_recording, path)
        frame, recording = compare_readers(f"{n_lines:,} JSON lines", *readers, n_repeats)
        assert np.allclose(recording.data[0], frame["x"])

        class_directory = Path(directory, "small", "class")
        class_directory.mkdir(parents=True)
        n_files = 2 if options.quick else 300
        for index in range(n_files):
            write_table(class_directory / f"{index}.csv", 2560, 2, True, ",", ".", seed=index)
        compare_readers(
            f"{n_files} files of 2,560 rows",
            lambda: list(map(pd.read_csv, class_directory.iterdir())),
            partial(sk.load_folder, class_directory.parent),
            n_repeats,
        )


if __name__ == "__main__":
    main()
