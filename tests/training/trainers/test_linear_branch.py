import numpy as np
import pytest

from textclf.data.examples import Examples
from textclf.layers import NgramLogits
from textclf.training.context import RunContext
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.trainers.linear_branch import solve_branch


def layer_names(classifier):
    return {layer.name for layer in classifier.keras_model_.layers}


@pytest.mark.parametrize("topics", [("food", "sport"), ("food", "sport", "tech")])
def test_the_layer_computes_what_the_solver_fitted(topics, rows):
    plan = plan_run(TrainSpec("cnn", {}), Examples.from_python(*rows(150, topics=topics)))
    tokenizer = plan.tokenizer(plan.training_rows)
    store, held_out = tokenizer.encode(plan.texts), plan.validation_rows
    branch = solve_branch(plan, RunContext(), tokenizer, store, plan.training_rows, buckets=101)
    layer, inputs = NgramLogits(tokenizer.vocabulary_size, len(topics), 101), store.padded(np.arange(150))
    layer.build((None, None))
    layer.set_weights([branch.table, branch.norms, branch.bias])
    np.testing.assert_allclose(layer(inputs["token_ids"], mask=inputs["padding_mask"]), branch.logits, atol=1e-5)
    assert (branch.logits[held_out].argmax(axis=1) == plan.y[held_out]).mean() > 0.85


@pytest.mark.slow
def test_a_network_that_learned_nothing_is_saved_by_its_branch_and_is_validated_with_it(small, rows):
    validation = rows(60, seed=1)
    classifier = small("cnn", epochs=1, learning_rate=1e-9).fit(*rows(150), validation_data=validation)
    assert classifier.history_["val_accuracy"][0] < 0.7 and classifier.validation_.accuracy > 0.95
    assert classifier.validation_.log_loss == pytest.approx(classifier.evaluate(*validation).log_loss, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"solve_ngrams": False}, {"long_text": "windows"}])
def test_without_the_solver_the_branch_is_trained_with_the_network(options, cnn, small, rows):
    assert "solved_ngrams" in layer_names(cnn)
    assert {"ngrams", "solved_ngrams"} & layer_names(small("cnn", options, epochs=1).fit(*rows(30))) == {"ngrams"}
