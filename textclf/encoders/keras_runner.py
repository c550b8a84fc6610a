"""Computes a frozen encoder's features in Keras, which can use a GPU."""

import keras
import numpy as np

from textclf.builders.pretrained_weights import load_checkpoint
from textclf.checkpoints.checkpoint import Pretrained
from textclf.devices.selection import announce, prepare_device
from textclf.encoders.onnx_runner import Outputs
from textclf.networks.build import new_network
from textclf.networks.keras_engine import KerasEngine
from textclf.networks.recovery import Recovery
from textclf.settings import Architecture, Settings
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer


class KerasRunner:
    is_int8 = False

    def __init__(
        self, checkpoint: Pretrained, settings: Settings, architecture: Architecture, tokenizer: Tokenizer
    ) -> None:
        self.description = announce(prepare_device(settings)).description
        network = new_network(settings, architecture, tokenizer, label_count=1, builder=None)
        load_checkpoint(network, checkpoint)
        below_head = keras.Model(network.input, network.get_layer("logits").input)
        self._engine = KerasEngine(below_head, Recovery.for_network(network, settings))

    def run(self, store: TokenStore, sequences: np.ndarray, depth: int | None) -> Outputs:
        return Outputs(self._engine.logits(store, sequences), [])
