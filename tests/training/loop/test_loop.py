import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from textclf import recipe
from textclf.networks.recovery import Recovery
from textclf.text.token_store import TokenStore
from textclf.training.context import RunContext
from textclf.training.loop.batches import InMemoryBatches
from textclf.training.loop.loop import Loop


def test_a_loop_without_a_plan_learns_a_teachers_soft_targets():
    ids, teacher = np.arange(4, dtype=np.int32), softmax(np.random.default_rng(0).normal(size=(4, 3)), axis=1)
    inputs = keras.Input((None,), dtype="int32", name="token_ids")
    network = keras.Model(inputs, keras.ops.sum(keras.layers.Embedding(4, 3, "zeros")(inputs), axis=1))
    settings = recipe.resolve("cnn", {"epochs": 80, "weight_decay": 0.0})
    loop = Loop(
        network=network,
        data=InMemoryBatches(
            store=TokenStore(ids, np.arange(5), pad_id=0),
            rows=np.arange(4),
            targets=teacher.astype("float32"),
            weights=np.ones(4, "float32"),
        ),
        row_loss=tf.nn.softmax_cross_entropy_with_logits,
        settings=settings,
        context=RunContext(),
        recovery=Recovery.for_network(network, settings),
        learning_rate=0.1,
    )
    assert loop.run().code == "fixed_steps"
    np.testing.assert_allclose(softmax(network(ids[:, None]), axis=1), teacher, atol=0.02)
