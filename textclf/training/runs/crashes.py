"""Explains a child process that died or hung, from its exit status and its last output."""

import signal

_NATIVE = "a fault in native code, most often CUDA, cuDNN and TensorFlow versions that do not fit"
_CAUSES = {
    "SIGKILL": (
        "the system ran out of memory, or someone ended the process. Lower batch_size, max_length or vocabulary_size, "
        "or close other programs"
    ),
    "SIGSEGV": _NATIVE,
    "SIGABRT": "a native library gave up; its last lines usually say why",
    "SIGFPE": "a division by zero in native code, as from an empty tensor or a size of 0",
    "SIGILL": "this processor lacks instructions, such as AVX, that TensorFlow needs. Use another machine or build",
    "SIGBUS": "a mapped file became unreadable, as when a disk or /dev/shm is full. Free some space",
}
# Windows has exception codes where other systems have signals.
_WINDOWS_CODES = {
    0xC0000005: "SIGSEGV",
    0xC0000409: "SIGABRT",
    3: "SIGABRT",
    0xC0000094: "SIGFPE",
    0xC000001D: "SIGILL",
}
_STACK_STARTS = ("Fatal Python error", "Windows fatal exception", "Timeout (")
_LINES = 8


def how_it_died(status: int) -> tuple[str, str]:
    """What happened to a process with this exit status, and the likely cause with its remedy."""
    if status < 0:
        name = signal.Signals(-status).name if -status in signal.valid_signals() else f"signal {-status}"
        return f"was killed by {name}", _CAUSES.get(name, "another program ended it")
    cause = _CAUSES.get(_WINDOWS_CODES.get(status, ""), "a library ended the process")
    return f"ended with status {status if status < 256 else hex(status)}", cause


def last_lines(output: list[str]) -> list[str]:
    """The last lines before the process's stack dump, which would otherwise push them out of sight."""
    start = _dump_start(output)
    return [line[:300] for line in output[:start][-_LINES:] + output[start : start + 1]]


def main_stack(output: list[str]) -> list[str]:
    """The innermost frames of the main thread, which a dump lists last."""
    dump = output[_dump_start(output) :]
    threads = [index for index, line in enumerate(dump) if line.startswith(("Thread 0x", "Current thread 0x"))]
    return [line for line in dump[threads[-1] :] if line.startswith("  File ")][:_LINES] if threads else []


def _dump_start(output: list[str]) -> int:
    return max((index for index, line in enumerate(output) if line.startswith(_STACK_STARTS)), default=len(output))
