"""Training and prediction speed beside the peers, which take turns with textclf on the same cores."""

import argparse
from pathlib import Path

import prediction_speed

import training_speed
from plots import speed_ratios
from suite import RESULTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--peer-python", help="the Python of an environment with PyTorch and transformers")
    parser.add_argument("--parts", nargs="+", default=["training", "prediction"], choices=["training", "prediction"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="an SVG or PNG file for the ratios")
    parser.add_argument("--out", type=Path, default=RESULTS / "speed.jsonl")
    arguments, ratios = parser.parse_args(), {}
    for part in arguments.parts:
        compare = {"training": training_speed.compare, "prediction": prediction_speed.compare}[part]
        ratios |= compare(arguments.data.resolve(), arguments.peer_python, arguments.rounds, arguments.out)
    if arguments.plot:
        speed_ratios(ratios, arguments.plot)


if __name__ == "__main__":
    main()
