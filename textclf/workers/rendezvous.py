"""Connects every worker to the chief, within a time limit.

The chief listens on its own address in the cluster, and leaves it to TensorFlow once all have called.
"""

import socket
import time
from collections.abc import Iterable, Iterator

from textclf.errors import WorkerError
from textclf.workers.cluster import Cluster
from textclf.workers.link import read_greeting, send_frame

_RETRY_SECONDS = 0.1
_GREETING_SECONDS = 2.0
_REMEDY = (
    "Start the same command for every worker, and check that no firewall is between them. "
    "If they only start far apart, raise worker_seconds."
)


def rendezvous(cluster: Cluster, seconds: float) -> Iterable[tuple[int, socket.socket]]:
    """Each connection as it is made, with the worker at its other end."""
    return [(0, _call(cluster, seconds))] if cluster.index else _listen(cluster, seconds)


def _call(cluster: Cluster, seconds: float) -> socket.socket:
    deadline = time.monotonic() + seconds
    while True:
        try:
            connection = socket.create_connection(cluster.endpoint(0), timeout=min(seconds, 5.0))
            send_frame(connection, {"textclf": cluster.index, "cluster": cluster.addresses})
            return connection
        except OSError as error:
            if time.monotonic() > deadline:
                message = f"The chief, {cluster.name(0)}, did not answer within {seconds:g} s ({error}). {_REMEDY}"
                raise WorkerError(message) from None
            time.sleep(_RETRY_SECONDS)


def _listen(cluster: Cluster, seconds: float) -> Iterator[tuple[int, socket.socket]]:
    deadline, missing = time.monotonic() + seconds, set(range(1, len(cluster.addresses)))
    with _listener(cluster) as listener:
        while missing:
            listener.settimeout(max(deadline - time.monotonic(), 1e-3))
            try:
                connection, _ = listener.accept()
            except TimeoutError:
                names = " and ".join(cluster.name(index) for index in sorted(missing))
                raise WorkerError(f"Waited {seconds:g} s for {names}, which did not start. {_REMEDY}") from None
            connection.settimeout(_GREETING_SECONDS)
            greeting = read_greeting(connection)
            if not (isinstance(greeting, dict) and isinstance(index := greeting.get("textclf"), int)):
                connection.close()
                continue
            if greeting.get("cluster") != list(cluster.addresses):
                fault = f"A worker has the cluster {greeting.get('cluster')}, and the chief {list(cluster.addresses)}."
            else:
                fault = "" if index in missing else f"Two processes call themselves worker {index}."
            if fault:
                message = f"{fault} Give each worker the same cluster in TF_CONFIG, and an index of its own."
                with connection:
                    send_frame(connection, {"kind": "failed", "value": message})
                raise WorkerError(message)
            missing.remove(index)
            yield index, connection


def _listener(cluster: Cluster) -> socket.socket:
    host, port = cluster.endpoint(0)
    try:
        if cluster.on_loopback:
            return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        both = socket.has_dualstack_ipv6()
        return socket.create_server(("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both)
    except OSError as error:
        raise WorkerError(
            f"The chief cannot listen on port {port} ({error.strerror}). Another run may be using it, or a strategy "
            "that your own program made: textclf makes its own. Choose another port in TF_CONFIG."
        ) from None
