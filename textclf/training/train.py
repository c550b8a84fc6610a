"""Turns a plan into a calibrated model: alone, under the caller's strategy, or as one worker of a cluster."""

import atexit
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from textclf.data.cache.entries import prune_cache
from textclf.devices.threads import limited_threads
from textclf.errors import SettingsError
from textclf.findings import warn
from textclf.training.context import RunContext, UserObjects
from textclf.training.planning.plan import Plan
from textclf.training.result import RunResult, finish
from textclf.training.trainers.registry import Trainer, trainer_for
from textclf.workers.cluster import Cluster, find_cluster, require_loop
from textclf.workers.group import WorkerGroup

if TYPE_CHECKING:
    import tensorflow as tf


def train(plan: Plan, context: RunContext) -> RunResult:
    """Run the trainer that the plan's recipe names, and calibrate what it gives."""
    findings, user = list(plan.findings), context.user
    if user.loss and plan.settings.trainer != "loop":
        raise SettingsError(
            f"The {plan.settings.builder} model cannot learn by your loss: only a single network that is trained step "
            "by step can. Leave loss out, or use cnn, rnn or ernie."
        )
    given = [name for name in ("optimizer", "callbacks") if getattr(user, name)]
    if given and plan.settings.trainer != "loop":
        message = f"Your {' and '.join(given)} had no effect: only a single network trained step by step uses them."
        findings.append(warn("unused_setting", message))
        context = replace(context, user=UserObjects(builder=user.builder, strategy=user.strategy))
    # Importing the trainer loads the libraries that are to be limited.
    trainer = _strategy_for(plan)
    with limited_threads(plan.settings.threads):
        output = trainer(plan, context)
        return finish(plan, replace(output, findings=[*findings, *output.findings]), context)


def _strategy_for(plan: Plan) -> Trainer:
    """Each is imported only when it is chosen, since a search takes a second to load."""
    if plan.base_model:
        from textclf.training.strategies.warm_start import train_from_base

        return train_from_base
    if plan.settings.trainer == "search":
        from textclf.training.strategies.auto.search import search

        return search
    return trainer_for(plan)


def train_in_process(plan: Plan, context: RunContext) -> RunResult:
    """`train` for a Python caller, who may be in a strategy's scope, or one of several workers."""
    prune_cache()
    if strategy := _callers_strategy():
        return _train_outside_scope(plan, replace(context, user=replace(context.user, strategy=strategy)))
    if (cluster := find_cluster()) is None:
        return train(plan, context)
    require_loop(plan.settings)
    group = _worker_group(cluster)
    with group.sharing_errors():
        group.connect(plan.settings.worker_seconds)
        group.require_same(plan.fingerprint())
        return train(plan, replace(context, group=group))


@cache
def _worker_group(cluster: Cluster) -> WorkerGroup:
    """One group for the life of the process, since TensorFlow keeps the port on which the workers connected."""
    group = WorkerGroup(cluster)
    atexit.register(group.close)
    return group


def _callers_strategy() -> "tf.distribute.Strategy | None":
    tf = sys.modules.get("tensorflow")
    if tf is None or not tf.distribute.has_strategy():
        return None
    strategy = tf.distribute.get_strategy()
    if not isinstance(strategy, tf.distribute.MirroredStrategy | tf.distribute.OneDeviceStrategy):
        raise SettingsError(
            f"fit was called in the scope of a {type(strategy).__name__}. For several machines, set TF_CONFIG and "
            "make no strategy: textclf makes its own, with time limits. A MirroredStrategy may be your own."
        )
    return strategy


def _train_outside_scope(plan: Plan, context: RunContext) -> RunResult:
    """Train in another thread. A scope would mirror every variable, and holds only for the thread that entered it."""
    interrupted = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(train, plan, replace(context, interrupted=interrupted.is_set)).result()
        finally:
            interrupted.set()
