"""Who the workers are: from `TF_CONFIG`, from Slurm, or on free ports of one machine."""

import ipaddress
import json
import os
import re
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product

from textclf.errors import SettingsError
from textclf.settings import Settings

_EXAMPLE = '{"cluster": {"worker": ["host1:12345", "host2:12345"]}, "task": {"type": "worker", "index": 0}}'
# Below the ports that Linux hands to outgoing connections. Jobs that share a node get blocks of their own.
_FIRST_PORT, _BLOCKS, _PORTS_PER_JOB = 12_000, 300, 64


@dataclass(frozen=True)
class Cluster:
    """Every worker's `host:port`, and which of them this process is. Worker 0 is the chief."""

    addresses: tuple[str, ...]
    index: int
    # Whether `--workers` started them, so that their addresses mean nothing to the user.
    local: bool = False

    def name(self, index: int) -> str:
        return f"worker {index}" if self.local else f"worker {index} ({self.addresses[index]})"

    def endpoint(self, index: int) -> tuple[str, int]:
        host, _, port = self.addresses[index].rpartition(":")
        return host.strip("[]"), int(port)

    @property
    def on_loopback(self) -> bool:
        return all(is_loopback(self.endpoint(index)[0]) for index in range(len(self.addresses)))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def local_clusters(count: int) -> list[Cluster]:
    """What each of `count` workers on this machine is told."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        addresses = tuple(f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners)
    return [Cluster(addresses, index, local=True) for index in range(count)]


def find_cluster(environment: Mapping[str, str] = os.environ) -> Cluster | None:
    """None if this process is on its own. Workers open ports, so the tasks of an `srun` join only when asked to."""
    asked = environment.get("TEXTCLF_CLUSTER", "")
    if asked not in ("", "slurm"):
        raise SettingsError(f"TEXTCLF_CLUSTER is {asked!r}. Set it to slurm to join the tasks of an srun, or unset it.")
    if environment.get("TF_CONFIG", "").strip():
        cluster = _from_tf_config(environment["TF_CONFIG"])
    else:
        cluster = _from_slurm(environment) if asked else None
    return cluster if cluster and len(cluster.addresses) > 1 else None


def require_loop(settings: Settings) -> None:
    if settings.trainer != "loop":
        raise SettingsError(
            "Only cnn, rnn and ernie, trained step by step, can be shared among workers. Choose one of them, or train "
            "in one process: leave --workers out, and unset TF_CONFIG and TEXTCLF_CLUSTER."
        )


def _from_tf_config(text: str) -> Cluster | None:
    def refused(cause: str) -> SettingsError:
        return SettingsError(f"TF_CONFIG {cause}. It should look like {_EXAMPLE}. To train alone, unset it.")

    try:
        config = json.loads(text)
        if not (jobs := config.get("cluster")):
            return None
        if others := sorted(jobs.keys() - {"chief", "worker"}):
            raise refused(f"has a job named {others[0]!r}, but textclf uses only 'chief' and 'worker'")
        chiefs, kind, index = jobs.get("chief", []), config["task"]["type"], int(config["task"]["index"])
        addresses = (*chiefs, *jobs.get("worker", []))
    except SettingsError:
        raise
    except KeyError as error:
        raise refused(f"lacks {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise refused(f"cannot be read ({error})") from None
    for address in addresses:
        if not (match := re.fullmatch(r"[^\s/]+:(\d{1,5})", str(address))) or not 0 < int(match[1]) < 2**16:
            raise refused(f"has the address {address!r}, which is not host:port")
        if addresses.count(address) > 1:
            raise refused(f"has the address {address} twice")
    if not (isinstance(kind, str) and 0 <= index < len(jobs.get(kind, ()))):
        raise refused(f"calls this process {kind} {index}, which its cluster does not have")
    return Cluster(addresses, index + len(chiefs) * (kind == "worker"))


def _from_slurm(environment: Mapping[str, str]) -> Cluster:
    try:
        hosts = _host_names(environment["SLURM_STEP_NODELIST"])
        # "2(x3),1" is three nodes of two tasks and a node of one.
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment["SLURM_STEP_TASKS_PER_NODE"])
        counts = [int(count) for count, times in runs for _ in range(int(times or 1))]
        block = int(environment["SLURM_JOB_ID"]) + 37 * int(environment.get("SLURM_STEP_ID", "0"))
        port = _FIRST_PORT + block % _BLOCKS * _PORTS_PER_JOB
        addresses = [
            f"{host}:{port + task}" for host, count in zip(hosts, counts, strict=True) for task in range(count)
        ]
        index = sum(counts[: int(environment["SLURM_NODEID"])]) + int(environment["SLURM_LOCALID"])
    except (KeyError, ValueError) as error:
        raise SettingsError(
            f"TEXTCLF_CLUSTER is slurm, but Slurm's variables do not say where the tasks are ({error}). "
            "Start them with srun. To train alone, unset it."
        ) from None
    return Cluster(tuple(addresses), index)


def _host_names(hosts: str) -> list[str]:
    """`gpu[08-10,12],big` is gpu08, gpu09, gpu10, gpu12 and big."""

    def numbers(ranges: str) -> list[str]:
        ends = [(part.split("-")[0], part.split("-")[-1]) for part in ranges.split(",")]
        return [str(number).zfill(len(first)) for first, last in ends for number in range(int(first), int(last) + 1)]

    names = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hosts):
        pieces = re.split(r"\[([^\]]*)\]", pattern)
        choices = [numbers(piece) if position % 2 else [piece] for position, piece in enumerate(pieces)]
        names += ["".join(choice) for choice in product(*choices)]
    return names
