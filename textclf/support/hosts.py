"""Tells the names that can only mean this machine."""

import ipaddress


def is_loopback_name(host: str) -> bool:
    """Without asking DNS, whose answer another party may choose."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
