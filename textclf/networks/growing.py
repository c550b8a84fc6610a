"""Puts a trained network's weights into one that has more labels and more tokens."""

import keras
import numpy as np

from textclf.errors import SettingsError
from textclf.networks.build import StoredNetwork, in_network_order

_OTHER_NETWORK = "The builder's model has other weights than the one that training goes on from. Use the same builder."


def carry_over(
    network: keras.Model, earlier: StoredNetwork, columns: np.ndarray, label_count: int, tokens: tuple[int, int]
) -> None:
    """`columns` are the old labels' numbers now, and `tokens` the sizes of the old vocabulary and of the new one.

    What is new keeps its initial value.
    """
    stored, added = in_network_order(network, earlier.float_weights()), tokens[1] - tokens[0]
    if [array.ndim for array in stored] != [len(weight.shape) for weight in network.weights]:
        raise SettingsError(_OTHER_NETWORK)
    for weight, old in zip(network.weights, stored, strict=True):
        places = []
        for axis, (size, now) in enumerate(zip(old.shape, weight.shape, strict=True)):
            place = np.arange(size)
            if (size, now) == (len(columns), label_count) and axis == old.ndim - 1:
                place = columns
            elif now == size + added:
                # In a table, any hashed rows follow those of the tokens.
                place[tokens[0] :] += added
            elif now != size:
                raise SettingsError(_OTHER_NETWORK)
            places.append(place)
        grown = np.array(weight.numpy())
        grown[np.ix_(*places)] = old
        weight.assign(grown)
