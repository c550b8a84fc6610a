"""textclf doctor: checks the installation and each device."""

import platform
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from rich.padding import Padding
from rich.text import Text

from textclf.support.installs import require_full_install

from .. import flags
from ..display.terminal import print_json, safe, stdout

if TYPE_CHECKING:
    from textclf.doctor.check import Check

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def doctor(
    as_json: flags.Json = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, max=86400, help="The time limit of each probe.")
    ] = 120,
) -> None:
    """Check versions, the GPU driver, and a real forward and backward pass on each device."""
    require_full_install("textclf doctor")
    from textclf.devices import nvidia
    from textclf.doctor import installation
    from textclf.doctor.probe_runner import ProbeRunner

    versions, driver, probes = installation.versions(), nvidia.query_driver(), ProbeRunner(timeout)
    if not as_json:
        stdout.print(safe(platform.platform()))
        stdout.print(", ".join(f"{name} {version or 'not installed'}" for name, version in versions.items()) + "\n")
    checks = []
    for group in (
        installation.check_versions,
        lambda: probes,
        lambda: installation.check_gpu(driver, probes.gpu_count),
    ):
        for check in group():
            checks.append(check)
            if not as_json:
                _show(check)
    failures = sum(check.status == "failed" for check in checks)
    if as_json:
        print_json(
            {
                "ok": not failures,
                "platform": platform.platform(),
                "versions": versions,
                "cards": [asdict(card) for card in driver.cards],
                "cuda_packages": nvidia.cuda_packages(),
                "checks": [asdict(check) for check in checks],
                "tensorflow_messages": probes.messages,
            }
        )
    else:
        if probes.messages and any(check.status != "ok" for check in checks):
            stdout.print("\n".join(["\nTensorFlow's last messages:", *(f"  {safe(line)}" for line in probes.messages)]))
        stdout.print(f"\n{failures} of {len(checks)} checks failed." if failures else "\nNo check failed.")
    raise typer.Exit(1 if failures else 0)


def _show(check: "Check") -> None:
    stdout.print(
        Text.assemble(
            (f"{check.status:<8}", _STYLES[check.status]), (safe(check.name), "bold"), f": {safe(check.detail)}"
        )
    )
    if check.remedy:
        stdout.print(Padding.indent(Text(safe(check.remedy)), 8))
