"""Checks package versions, the driver and the CUDA packages, from their metadata alone."""

import platform
from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import Requirement

from textclf.devices import nvidia
from textclf.doctor.check import Check

_PACKAGES = (
    "textclf",
    "tensorflow",
    "keras",
    "tensorflow-text",
    "onnxruntime",
    "tokenizers",
    "scikit-learn",
    "numpy",
    "protobuf",
)
_REINSTALL = "pip install . in textclf's source folder, best in a new virtual environment"


def versions() -> dict[str, str | None]:
    return {"python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}}


def check_versions() -> list[Check]:
    conflicts = [conflict for name in _PACKAGES for conflict in _conflicts(name)]
    if not conflicts:
        return [Check("versions", "ok", "each package has the versions that it asks for")]
    return [
        Check("versions", "failed", detail, f'Run pip install "{need}", or {_REINSTALL}.') for detail, need in conflicts
    ]


def check_gpu(driver: nvidia.Driver, gpu_count: int | None) -> list[Check]:
    """`gpu_count` is the number that TensorFlow lists, or None if it did not start."""
    checks = []
    if driver.cards:
        cards = "; ".join(f"{card.name}, {card.memory_free} of {card.memory_total} free" for card in driver.cards)
        checks.append(Check("driver", "ok", f"{driver.cards[0].driver}: {cards}"))
    if packages := nvidia.cuda_packages():
        cudnn = ", ".join(f"{name} {version}" for name, version in packages.items() if "cudnn" in name) or "no cuDNN"
        if conflicts := [detail for detail, _ in _conflicts("tensorflow", "and-cuda")]:
            status = "failed" if driver.cards else "warning"
            checks.append(Check("CUDA packages", status, "; ".join(conflicts), nvidia.cuda_remedy()))  # type: ignore[arg-type]
        else:
            checks.append(Check("CUDA packages", "ok", f"{len(packages)} installed, with {cudnn}"))
    if gpu_count:
        checks.append(Check("GPU", "ok", f"TensorFlow can use {gpu_count}"))
    elif not (driver.cards or driver.problem):
        checks.append(Check("GPU", "ok", "no NVIDIA driver was found, so the CPU is used"))
    elif gpu_count == 0:
        checks.append(Check("GPU", "warning", "TensorFlow cannot use the NVIDIA card", nvidia.why_no_gpu(driver)))
    return checks


def _conflicts(name: str, extra: str = "") -> Iterator[tuple[str, str]]:
    """What `name` requires and does not have; with `extra`, only what that extra adds."""
    if _version(name) is None:
        return
    for need in map(Requirement, metadata.requires(name) or []):
        always = need.marker is None or need.marker.evaluate({"extra": ""})
        with_extra = need.marker is not None and need.marker.evaluate({"extra": extra}) and not always
        if with_extra if extra else always:
            found = _version(need.name)
            if found is None or not need.specifier.contains(found, prereleases=True):
                wanted = f"{need.name}{need.specifier}"
                yield f"{name} needs {wanted}, but {found or 'none'} is installed", wanted


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
