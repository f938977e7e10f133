"""
From your own files to a saved model
====================================

Read a directory of CSV files, cross-validate, save the model, and diagnose a new file with it.
Simulated signals are used in place of your recordings.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import cross_val_score

import sdpkit as sk


def write_csv(path, signal, fs):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([np.arange(len(signal)) / fs, signal])
    np.savetxt(path, table, "%.6f", ",", header="Time (s),Acceleration (g)", comments="")


workspace = tempfile.TemporaryDirectory()
directory = Path(workspace.name)
simulated = sk.make_bearing_signals(n_per_class=4, duration=1, fs=10000, random_state=0)
for index, (signal, label) in enumerate(zip(simulated.data, simulated.target, strict=True)):
    write_csv(directory / "recordings" / label / f"{index}.csv", signal, simulated.fs)

# %%
# A file's subdirectory is its label, the time column gives the sample rate, and the header gives
# the unit. The folds hold out whole files. Where several files come from one bearing, pass the
# bearings as ``groups``.

dataset = sk.load_folder(directory / "recordings")
print(f"{len(dataset.data)} simulated recordings at {dataset.fs:g} Hz, in {dataset.units[0]}")

model = sk.make_dual_stream_pipeline(fs=dataset.fs, random_state=0)
print("Accuracy of each fold:", cross_val_score(model, dataset.data, dataset.target, cv=2))

sk.save_model(model.fit(dataset.data, dataset.target), directory / "pump.sdpkit")

# %%
# Load the model, and diagnose a recording during which an outer-race fault begins.

new = sk.make_bearing_signals(1, faults=["healthy", "outer"], fs=10000, random_state=1)
write_csv(directory / "today.csv", np.concatenate([new.data[0][:5000], new.data[1]]), new.fs)

diagnosis = sk.diagnose(sk.load_model(directory / "pump.sdpkit"), directory / "today.csv")
print(diagnosis)
workspace.cleanup()

sk.DiagnosisDisplay(diagnosis).plot().figure_.suptitle("A simulated recording")
plt.show()
