"""Times `textclf.read` against Python's csv module, and shows how time and memory grow with the rows."""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORDS = ["the", "delivery", "was", "late", "but", "food", "great", "card", "never", "arrived", "café", "送餐", "太慢"]


def write_sample(path: Path, rows: int) -> None:
    """Texts of 5 to 25 words. A third need quoting, and one in 200 has a line break."""
    generator = random.Random(0)
    texts = [" ".join(generator.choices(WORDS, k=generator.randint(5, 25))) for _ in range(5000)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for row in range(rows):
            ending = "\nthanks" if row % 200 == 0 else ', "really"' if row % 3 == 0 else ""
            writer.writerow([f"{generator.choice(texts)} {row}{ending}", f"class_{generator.randrange(20)}"])


def measure(reader: str, path: Path) -> dict[str, float]:
    """Runs in a process of its own, so that the peak memory is this reader's."""
    from textclf import read

    before, start = peak_mebibytes(), time.perf_counter()
    if reader == "textclf":
        kept: object = read(path)
    else:
        with path.open(encoding="utf-8", newline="") as file:
            kept = list(csv.reader(file)) if reader == "csv, rows kept" else sum(1 for _ in csv.reader(file))
    seconds = time.perf_counter() - start
    assert kept
    return {"seconds": seconds, "mebibytes": peak_mebibytes() - before}


def peak_mebibytes() -> float:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def best_of(repeats: int, reader: str, path: Path) -> dict[str, float]:
    command = [sys.executable, __file__, "--measure", reader, str(path)]
    return min((json.loads(subprocess.check_output(command)) for _ in range(repeats)), key=lambda run: run["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure[0], Path(arguments.measure[1]))))
        return
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (arguments.rows // 10, arguments.rows):
            path = Path(folder, f"{rows}.csv")
            write_sample(path, rows)
            for reader in ("csv, rows dropped", "csv, rows kept", "textclf"):
                result = results[reader, rows] = best_of(arguments.repeats, reader, path)
                print(
                    f"{rows:>10,} rows ({path.stat().st_size / 2**20:3.0f} MiB)  {reader:<18}"
                    f"{result['seconds']:6.2f} s  {result['mebibytes']:5.0f} MiB"
                )
    large, small = results["textclf", arguments.rows], results["textclf", arguments.rows // 10]
    for reader in ("csv, rows dropped", "csv, rows kept"):
        print(f"textclf / {reader}: {large['seconds'] / results[reader, arguments.rows]['seconds']:.2f}")
    time_ratio, memory_ratio = large["seconds"] / small["seconds"], large["mebibytes"] / max(small["mebibytes"], 1)
    print(f"Ten times the rows: {time_ratio:.1f} times the time, {memory_ratio:.1f} times the memory")


if __name__ == "__main__":
    main()
