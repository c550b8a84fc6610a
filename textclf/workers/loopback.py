"""Keeps TensorFlow's server off the network. It listens on every interface, whatever address it is given."""

import os
import socket
import sys

import psutil

from textclf.errors import TrainingError
from textclf.workers.cluster import is_loopback

# macOS's IP_BOUND_IF and IPV6_BOUND_IF, which Python does not name.
_BOUND_INTERFACE = {socket.AF_INET: (socket.IPPROTO_IP, 25), socket.AF_INET6: (socket.IPPROTO_IPV6, 125)}


def confine_to_loopback(port: int) -> None:
    """Tie this process's listeners on `port` to the loopback interface, so that the system refuses other callers."""
    try:
        listeners = [item for item in _sockets_on(port) if item.status == psutil.CONN_LISTEN]
        if not listeners:
            raise OSError("its socket was not found")
        for listener in listeners:
            with socket.socket(fileno=os.dup(listener.fd)) as handle:
                _bind_to_loopback(handle)
        if callers := [item.raddr.ip for item in _sockets_on(port) if item.raddr and not is_loopback(item.raddr.ip)]:
            raise OSError(f"{callers[0]} had already connected")
    except (OSError, psutil.Error) as error:
        raise TrainingError(
            f"TensorFlow's port {port} cannot be kept to this machine ({error}), so the workers were ended. "
            "This needs Linux 5.7 or later, or macOS. Train with one worker."
        ) from None


def _sockets_on(port: int) -> list:
    return [item for item in psutil.Process().net_connections("tcp") if item.laddr and item.laddr.port == port]


def _bind_to_loopback(handle: socket.socket) -> None:
    if sys.platform == "linux":
        handle.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    elif sys.platform == "darwin":
        handle.setsockopt(*_BOUND_INTERFACE[handle.family], socket.if_nametoindex("lo0"))
    else:
        raise OSError("this system has no way to do it")
