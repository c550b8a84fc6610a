"""The devices that share each batch, on this machine and on others, through a `tf.distribute` strategy.

A process holds the weights once, on its first device. Replicas only compute; what they give is summed, and every
process then commits the same sum with the code that one device uses.
"""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeVar

import tensorflow as tf
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended
from tensorflow.python.eager import context as eager

from textclf.devices.selection import Device, announce, prepare_device, share_of_gpus
from textclf.devices.threads import usable_cpus
from textclf.errors import SettingsError, TrainingError
from textclf.settings import Settings
from textclf.text.batching import batch_count
from textclf.training.context import RunContext
from textclf.training.loop import gradients
from textclf.training.loop.precision import compute_type
from textclf.workers.cluster import Cluster
from textclf.workers.group import WorkerGroup
from textclf.workers.loopback import confine_to_loopback

Summed = TypeVar("Summed")
# The arguments with which one replica computes its part of a batch.
Share = tuple[object, ...]

# How long the cause of a failed exchange is given to arrive from the worker that has it.
_CAUSE_SECONDS = 3.0
_strategies: dict[Cluster, tf.distribute.Strategy] = {}


@dataclass(frozen=True)
class Replicas:
    group: WorkerGroup = field(default_factory=WorkerGroup)
    # None for one device.
    strategy: tf.distribute.Strategy | None = None

    @property
    def count(self) -> int:
        return self.strategy.num_replicas_in_sync if self.strategy else 1

    @property
    def own(self) -> range:
        """The numbers of the replicas in this process."""
        each = self.count // self.group.size
        return range(self.group.index * each, (self.group.index + 1) * each)

    def for_batches(self, row_count: int, batch_size: int) -> "Replicas":
        """These replicas, or only one if a batch has too few rows to give each of them one."""
        rows = row_count // batch_count(row_count, batch_size)
        if rows >= self.count:
            return self
        if self.group.size > 1:
            raise SettingsError(
                f"The smallest batch has {rows} row{'s' * (rows != 1)}, too few to share among {self.count} devices. "
                "batch_size is the batch of all workers together: raise it, or use fewer workers."
            )
        logging.getLogger("textclf").info("A batch has fewer rows than there are devices, so only one is used.")
        return Replicas()

    def sum(self, compute: Callable[..., Summed], shares: Sequence[Share]) -> Summed:
        """Inside a graph: call `compute` with each of this process's shares, and add up what all replicas give."""
        if self.strategy is None:
            return compute(*shares[0])
        arguments = self.strategy.experimental_distribute_values_from_function(
            lambda place: shares[place.replica_id_in_sync_group - self.own.start]
        )

        def summed(*share: object) -> Summed:
            own = compute(*share)
            total = gradients.all_reduce(tf.nest.flatten(own), tf.distribute.get_replica_context())
            return tf.nest.pack_sequence_as(own, total)

        return self.strategy.experimental_local_results(self.strategy.run(summed, args=arguments))[0]

    @contextmanager
    def exchanging(self, step: int) -> Iterator[None]:
        """Between workers, a failed step cannot be tried again. Its error gives way to that of the worker at fault."""
        try:
            yield
        except tf.errors.OpError as error:
            if self.group.size == 1:
                raise
            self.group.check(_CAUSE_SECONDS)
            if isinstance(error, tf.errors.DeadlineExceededError):
                # Whoever does not answer this is named.
                self.group.gather(None, _CAUSE_SECONDS)
            cause = " ".join(line.strip()[:300] for line in error.message.strip().splitlines()[-4:])
            raise TrainingError(
                f"Step {step:,} failed while the workers shared it, with {type(error).__name__}: {cause}\n"
                "If memory ran out, raise accumulation_steps. If the exchange timed out, check the network between "
                "the workers, or raise stall_seconds."
            ) from error


def start_replicas(settings: Settings, context: RunContext) -> tuple[Device, Replicas]:
    """Set TensorFlow up, and say what the run is on: the workers, and every GPU that this one can see."""
    group = context.group
    if group.cluster:
        settings = _divide_machine(settings, group)
    device = prepare_device(settings)
    if group.cluster:
        replicas = Replicas(group, _across_workers(group, group.cluster, settings))
        device = replace(device, description=f"{group.size} workers, each on {device.description}")
    else:
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        # A search times its candidates, and they are small.
        mirrored = len(devices) > 1 and context.allowance is None
        replicas = Replicas(group, context.user.strategy or (_mirrored(*devices) if mirrored else None))
    if len(replicas.own) > 1:
        device = replace(device, description=f"{device.description}, {len(replicas.own)} devices")
    announce(device)
    if len(replicas.own) > 1 and context.user.strategy is None:
        logging.getLogger("textclf").info("They share each batch. CUDA_VISIBLE_DEVICES chooses which GPUs are used.")
    return device, replicas


def _divide_machine(settings: Settings, group: WorkerGroup) -> Settings:
    """The settings for this worker's part of the GPUs and cores that it shares with others on its machine."""
    host = socket.gethostname()
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    gpus = [host, os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("SLURM_STEP_GPUS")]
    workers = group.gather({"gpus": gpus, "cores": [host, cores]})
    same_gpus = [index for index, worker in enumerate(workers) if worker["gpus"] == gpus]
    same_cores = sum(worker["cores"] == [host, cores] for worker in workers)
    if group.cluster in _strategies:
        return settings
    if len(same_gpus) > 1 and settings.device != "cpu" and tf.config.list_physical_devices("GPU"):
        share_of_gpus(same_gpus.index(group.index), len(same_gpus))
    if same_cores > 1 and not settings.threads:
        return settings.model_copy(update={"threads": max(1, usable_cpus() // same_cores)})
    return settings


@cache
def _mirrored(*devices: tf.config.LogicalDevice) -> tf.distribute.Strategy:
    return tf.distribute.MirroredStrategy([item.name for item in devices], tf.distribute.ReductionToOneDevice())


def _across_workers(group: WorkerGroup, cluster: Cluster, settings: Settings) -> tf.distribute.Strategy:
    """The strategy for the cluster. It is kept, since TensorFlow can join a cluster only once in a process."""
    gpus = len(tf.config.get_visible_devices("GPU"))
    group.require_same({"machines": {"the number of GPUs": gpus, "the precision": compute_type(settings)}})
    if cluster not in _strategies:
        # gRPC would send the workers' traffic to the user's web proxy, even on loopback.
        direct = [os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy", "")]  # noqa: SIM112
        direct += [cluster.endpoint(index)[0] for index in range(group.size)]
        os.environ["no_grpc_proxy"] = ",".join(filter(None, direct))  # noqa: SIM112
        # The worker group watches the workers. TensorFlow's two watchers would wait an hour for one, and name none.
        eager.context().configure_coordination_service("")
        CollectiveAllReduceExtended._enable_check_health = False
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec({"worker": list(cluster.addresses)}),
            task_type="worker",
            task_id=cluster.index,
            num_accelerators={"GPU": gpus},
        )
        options = tf.distribute.experimental.CommunicationOptions(timeout_seconds=settings.stall_seconds)
        try:
            _strategies[cluster] = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
        except RuntimeError:
            raise SettingsError(
                "TensorFlow has already started in this process, and can no longer join other workers. Call fit "
                "before anything else uses TensorFlow. To train alone, set TF_CONFIG={}."
            ) from None
        except tf.errors.OpError as error:
            raise TrainingError(
                f"TensorFlow cannot listen on {cluster.addresses[cluster.index]} ({error.message}). Use another port."
            ) from None
        if cluster.on_loopback:
            confine_to_loopback(cluster.endpoint(cluster.index)[1])
        group.on_failure(lambda: eager.context().abort_collective_ops(tf.errors.UNAVAILABLE, "A worker failed."))
    group.gather(None)
    return _strategies[cluster]
