"""What int8 and the cascade cost and gain: the default `auto` beside the same members in float32, with no cascade.

The results also serve as those of `auto-300` in `accuracy.py`.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from accuracy import evaluation, newest_results, run, size_and_speed
from peers import transformers_speed
from suite import LANGUAGE_SETS, RESULTS, SUITE, print_table, read_split, record


def measure(data: Path, seed: int, refit: bool, peer_python: str | None) -> dict:
    started = time.time()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        training, _ = run([sys.executable, Path(__file__).with_name("both_forms.py"), data, seed, int(refit)], folder)
        return {
            "seconds": round(training.pop("trained_at") - started, 1),
            **size_and_speed(folder / "default", data),
            "transformers_texts_per_second": peer_python
            and transformers_speed(read_split(data, "test")[0], peer_python),
            **evaluation(folder / "default", data),
            "float32": size_and_speed(folder / "float32", data),
            **training,
        }


def summarize(results: dict[str, dict]) -> None:
    table, ratios = [["Set", "Accuracy, %", "Texts a second", "MB", "Texts that reach the encoder"]], []
    for name, result in results.items():
        exact, passed_on = result["float32"], result["leaderboard"][-1].get("passed_on")
        cells = [
            f"{scale * result[key]:{form}} ({scale * exact[key]:{form}})"
            for key, scale, form in (("accuracy", 100, ".1f"), ("texts_per_second", 1, ",.0f"), ("megabytes", 1, ".0f"))
        ]
        has_encoder = any("encoder" in entry["name"] and entry["status"] == "kept" for entry in result["leaderboard"])
        ratios += [result["texts_per_second"] / exact["texts_per_second"]] * has_encoder
        table.append([name, *cells, f"{has_encoder if passed_on is None else passed_on:.0%}"])
    print_table(table)
    loss = statistics.mean(result["float32"]["accuracy"] - result["accuracy"] for result in results.values())
    speed = (
        f", and where there is an encoder it is {statistics.geometric_mean(ratios):.1f} times as fast" if ratios else ""
    )
    print(f"In brackets: float32 with no cascade. The default loses {100 * loss:.2f} points on average{speed}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--sets", nargs="+", default=[*SUITE, *LANGUAGE_SETS])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="with none, it only summarizes")
    parser.add_argument("--refit", action="store_true", help="auto also learns from the dev rows")
    parser.add_argument("--peer-python", help="the Python of an environment with transformers, to time MiniLM")
    parser.add_argument("--out", type=Path, help="by default, the file that accuracy.py writes")
    arguments = parser.parse_args()
    arguments.out = arguments.out or RESULTS / f"accuracy{'-refit' * arguments.refit}.jsonl"
    for name in arguments.sets:
        for seed in arguments.seeds:
            result = measure((arguments.data / name).resolve(), seed, arguments.refit, arguments.peer_python)
            record(arguments.out, {"set": name, "model": "auto-300", "seed": seed, **result})
    newest = newest_results(arguments.out)
    summarize({name: newest[name, "auto-300", (arguments.seeds or [0])[0]] for name in arguments.sets})


if __name__ == "__main__":
    main()
