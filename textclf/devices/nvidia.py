"""Finds out about NVIDIA cards without TensorFlow, and explains why TensorFlow sees none."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata

_QUERY_SECONDS = 10


@dataclass(frozen=True)
class Card:
    name: str
    driver: str
    memory_total: str
    memory_free: str


@dataclass(frozen=True)
class Driver:
    """What `nvidia-smi` says. `problem` is set if it is installed but does not work."""

    cards: list[Card]
    problem: str | None = None


def query_driver() -> Driver:
    program = shutil.which("nvidia-smi")
    if program is None:
        return Driver([])
    command = [program, "--query-gpu=name,driver_version,memory.total,memory.free", "--format=csv,noheader"]
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_QUERY_SECONDS, stdin=subprocess.DEVNULL
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Driver([], str(error))
    if answer.returncode:
        return Driver([], (answer.stdout + answer.stderr).strip().partition("\n")[0] or f"status {answer.returncode}")
    rows = ([cell.strip() for cell in line.rsplit(",", 3)] for line in answer.stdout.splitlines())
    return Driver([Card(*row) for row in rows if len(row) == 4])


def cuda_packages() -> dict[str, str]:
    """The installed `nvidia-*` packages. TensorFlow's own build information no longer gives their versions."""
    names = ((package.name or "", package) for package in metadata.distributions())
    return {name: package.version for name, package in names if name.lower().startswith(("nvidia-", "nvidia_"))}


def hidden_on_purpose() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def cuda_remedy() -> str:
    if sys.platform == "win32":
        return "TensorFlow has no GPU support on native Windows. Run textclf under WSL2 to use the card."
    return 'To get the CUDA packages that fit, run pip install ".[cuda]" in textclf\'s source folder.'


def why_no_gpu(driver: Driver) -> str:
    """The cause and the remedy, given that TensorFlow lists no GPU."""
    if sys.platform == "win32":
        return cuda_remedy()
    if sys.platform == "darwin":
        return "TensorFlow has no GPU support of its own on macOS. Use the CPU."
    if hidden_on_purpose():
        return "CUDA_VISIBLE_DEVICES hides every GPU. Unset it."
    if driver.problem:
        return f"The NVIDIA driver does not answer (nvidia-smi: {driver.problem}). Restart, or reinstall the driver."
    if not driver.cards:
        return "No NVIDIA card or driver was found. Install the driver if there is a card; in Docker, pass --gpus all."
    if not any("cudnn" in name for name in cuda_packages()):
        return f"The CUDA and cuDNN packages are not installed. {cuda_remedy()}"
    return (
        f"The CUDA packages did not load with driver {driver.cards[0].driver}. Update the driver, and run "
        "`textclf doctor` to see TensorFlow's own messages."
    )
