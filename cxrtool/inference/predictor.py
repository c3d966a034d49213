"""One fold's way from inputs to probabilities. It keeps nothing between calls, so threads can share it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cxrtool.networks import Network
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.target import Target
from cxrtool.training.heads.head import Head


@dataclass(frozen=True)
class Predictor:
    """The networks' outputs, side by side, are the logits, or else the features that the head takes."""

    target: Target
    preprocessor: Preprocessor
    networks: Callable[[], Sequence[Network]]  # Called only when needed, as cached features need none.
    head: Head | None

    def outputs(self, network_input: np.ndarray) -> np.ndarray:
        return np.hstack([network(network_input) for network in self.networks()])

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return self.head.logits(outputs) if self.head else outputs

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return self.target.probabilities(self.logits(outputs))

    def slopes(self, outputs: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """How the evidence for one class of each image changes with each output."""
        lead = self.target.lead(classes)
        return self.head.slopes(outputs, lead) if self.head else lead
