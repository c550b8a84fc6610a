"""Trains in the caller's own process: as one worker of a cluster, under the caller's strategy, or alone."""

import atexit
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any

from textclf.errors import SettingsError
from textclf.training.extras import Extras
from textclf.training.plan import Plan
from textclf.training.result import Outcome
from textclf.training.trainers import train
from textclf.workers.cluster import Cluster, find_cluster, require_loop
from textclf.workers.team import Team


def train_here(plan: Plan, extras: Extras) -> Outcome:
    if strategy := _callers_strategy():
        return _outside_scope(plan, replace(extras, strategy=strategy))
    if (cluster := find_cluster()) is None:
        return train(plan, extras)
    require_loop(plan.settings)
    team = _team(cluster)
    with team.telling_errors():
        team.meet(plan.settings.worker_seconds)
        team.require_same(plan.identity())
        return train(plan, replace(extras, team=team))


@cache
def _team(cluster: Cluster) -> Team:
    """It lasts as long as the process, since TensorFlow keeps the port on which it met."""
    team = Team(cluster)
    atexit.register(team.close)
    return team


def _callers_strategy() -> Any:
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


def _outside_scope(plan: Plan, extras: Extras) -> Outcome:
    """A scope would mirror every variable, and holds only for the thread that entered it."""
    ending = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(train, plan, replace(extras, interrupted=ending.is_set)).result()
        finally:
            ending.set()
