"""The speed tables of docs/benchmarks.md. Run it on an idle Linux machine.

python benchmarks/speed.py [PART]... [--data FOLDER] [--stid PYTHON] [--device cuda]
"""

import argparse
import subprocess
import sys
from pathlib import Path

import citycast  # before PyTorch, as in the commands

# isort: split
from interfaces import commands, pretrained
from networks import propagation, steps
from pages import pages
from race import race
from scale import growth, state, together
from tenfold import tenfold


def reading(_):
    """Large and hostile files, and trips."""
    subprocess.run([sys.executable, Path(__file__).with_name("reading.py")], check=True)


if __name__ == "__main__":
    parts = {
        one.__name__: one
        for one in (
            race,
            steps,
            propagation,
            pretrained,
            commands,
            tenfold,
            pages,
            state,
            growth,
            together,
            reading,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--data", type=Path, help="The folder of public data.")
    parser.add_argument("--stid", help="The Python of the environment that has basicts.")
    parser.add_argument("--chronos", action="store_true", help="Time Chronos-2 too.")
    parser.add_argument("--device", default="cpu", help="Where the training steps run.")
    options = parser.parse_args()
    citycast.quiet()
    for name in options.parts or parts:
        print(f"{name}: {parts[name].__doc__}", flush=True)
        parts[name](options)
