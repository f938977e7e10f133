"""
A machine with no labels
========================

Without faulty training examples, the bearing's geometry and the shaft speed still determine the
fault frequencies (BPFI, BPFO, BSF and FTF). The signals are simulated.
"""

import matplotlib.pyplot as plt

import sdpkit as sk

orders = sk.fault_orders(n_balls=9, ball_diameter=7.94, pitch_diameter=39.04)
machines = sk.make_bearing_signals(n_per_class=1, orders=orders, rpm=1780, random_state=0)

# %%
# The nameplate speed is accurate enough, and no ``fit`` is needed. ``"healthy"`` means that no
# fault signature was detected, which does not prove that the bearing is undamaged.

model = sk.FaultFrequencyClassifier(fs=machines.fs, orders=orders, rpm=1750)
print("Simulated:", machines.target)
print("Diagnosed:", model.predict(machines.data))
print(model.evidence(machines.data)[["row", "fault", "strength", "rpm", "frequency"]].round(1))

# %%
# The evidence for the inner-race fault: its harmonics, with sidebands at the shaft frequency.

display = sk.EnvelopeSpectrumDisplay.from_estimator(model, machines.data[1])
display.figure_.suptitle("A simulated inner-race fault")
plt.show()
