"""Fits only the head over a pretrained encoder, which stays as it is."""

import time

import numpy as np

from textclf.devices.selection import announce, prepare_device
from textclf.findings import reported
from textclf.runtime.stored_model import Member
from textclf.stop import Stop
from textclf.text.token_store import TokenStore
from textclf.training.checkpoint import Checkpoints
from textclf.training.engine import KerasEngine
from textclf.training.extras import Extras
from textclf.training.fine_tuning import load_start
from textclf.training.frozen import FrozenFeatures
from textclf.training.network import new_network, weight_arrays
from textclf.training.plan import Plan
from textclf.training.recovery import Recovery, default_fallback
from textclf.training.result import Trained
from textclf.training.solving import Interrupted, cross_fit, sample_findings, usable_rows

_PILOT_ROWS = 128
# The rest of the time is for the solver.
_FEATURE_SHARE = 0.85


def train_head(plan: Plan, extras: Extras, _: Checkpoints | None) -> Trained:
    started, settings, count = time.monotonic(), plan.settings, len(plan.task.classes)
    device = announce(prepare_device(settings))
    tokenizer = plan.start.tokenizer(plan.texts)
    store = tokenizer.encode(plan.texts)
    findings = [reported(item.code, item.message) for item in tokenizer.cut_findings(store.cut_rows, len(store))]
    network = new_network(settings, plan.start.architecture, tokenizer, count, None)
    load_start(network, plan.start, tokenizer)
    fallback = default_fallback(settings)
    fallback.set_model(network)
    recovery = Recovery(fallback, extras.heartbeat)
    features = FrozenFeatures(network, plan, store, recovery, extras)
    try:
        limit, cause = settings.max_rows, "as max_rows says"
        if deadline := extras.deadline or (settings.time_budget and started + settings.time_budget):
            affordable = _affordable_rows(plan, features, store, deadline)
            if affordable < (limit or len(plan.final_rows)):
                limit, cause = affordable, "to keep within time_budget"
        usable = usable_rows(plan, limit)
        fitted = cross_fit(plan, usable, features.fit_head, features.logits)
    except Interrupted:
        return Trained(Stop("interrupted", "Interrupted before the head was fitted."))
    network.get_layer("logits").set_weights(fitted.model)
    used = settings.model_copy(update={"max_rows": limit})
    return Trained(
        Stop("solved", "Fitted a head on the frozen encoder."),
        [Member(used, tokenizer, weight_arrays(network), plan.start.architecture)],
        [KerasEngine(network, recovery)],
        fitted.logits,
        fitted.rows,
        time.monotonic() - started,
        [*device.findings, *findings, *recovery.findings, *fallback.findings, *sample_findings(plan, usable, cause)],
        {"refitted": fitted.refitted, "device": device.description, "fallbacks": fallback.moves},
    )


def _affordable_rows(plan: Plan, features: FrozenFeatures, store: TokenStore, deadline: float) -> int:
    """The rows that are needed in any case, those for validation, show the speed."""
    if plan.cross_validates:
        return len(plan.final_rows)
    timed = np.union1d(plan.validation_rows, usable_rows(plan, _PILOT_ROWS))
    # The first call traces the graph.
    features.windows(timed[:1])
    started = time.monotonic()
    features.windows(timed)
    per_row = (time.monotonic() - started) / store.lengths(timed).sum() * store.lengths(plan.final_rows).mean()
    return _PILOT_ROWS + max(0, int(_FEATURE_SHARE * (deadline - time.monotonic()) / per_row))
