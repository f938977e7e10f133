"""
A timm backbone
===============

Any model of `timm <https://huggingface.co/docs/timm>`_ classifies an imager's output. This example
trains a tiny ResNet from random weights on simulated signals, and then fine-tunes it for a further
class at another speed. It downloads nothing: for ImageNet weights, see
:doc:`the guide <../networks>`.
"""

import matplotlib.pyplot as plt
import timm
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline

import sdpkit as sk


def make_backbone(n_channels, n_classes, name="resnet18"):
    return timm.create_model(name, in_chans=n_channels, num_classes=n_classes)


faults = ["healthy", "inner", "outer"]
train = sk.make_bearing_signals(n_per_class=3, faults=faults, duration=1, random_state=0)
test = sk.make_bearing_signals(n_per_class=3, faults=faults, duration=1, random_state=1)

model = Pipeline(
    [
        ("segmenter", sk.OverlapSegmenter(1024, fs=train.fs)),
        ("imager", sk.STFTImager()),
        ("classifier", sk.TorchClassifier(make_backbone, batch_size=16, random_state=0)),
    ]
)
model.set_params(classifier__module__name="test_resnet", classifier__max_steps=40)
model.fit(train.data, train.target)
print(f"Accuracy on other simulated recordings: {model.score(test.data, test.target):.1%}")

# %%
# ``pretrained`` starts each fit from the trained network, in every fold of a cross-validation.

slower = sk.make_bearing_signals(n_per_class=2, duration=1, rpm=1200, random_state=2)
tuned = clone(model).set_params(classifier__pretrained=model, classifier__max_steps=15)
scores = cross_val_score(tuned, slower.data, slower.target, cv=2)
print(f"Accuracy with ball faults too, at 1200 rpm: {scores.mean():.1%}")

# %%
# The last convolution of a ResNet has few positions, so an earlier layer gives a finer map.

display = sk.GradCAMDisplay.from_estimator(model, test.data, test.target, layer="layer2")
display.figure_.suptitle("Grad-CAM of the ResNet, on simulated signals")
plt.show()
