"""Prints the tables of docs/benchmarks.md. Everything runs against a scripted API on loopback.

python -m benchmarks [--claude PATH] [--rounds 3] [--load TEXT] [race] [limits] [scale] [features]
    [triggers]
"""

import argparse
import os
from functools import partial

from benchmarks import features, limits, race, scale, triggers

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("--claude", type=os.path.abspath, help="the `claude` program to race against")
parser.add_argument("--rounds", type=int, default=3, help="how often each race is run")
parser.add_argument("--load", default="", help="only the races whose name holds this text")
parser.add_argument("parts", nargs="*", default=["race", "limits", "scale", "features", "triggers"])
args = parser.parse_args()
races = partial(race.main, args.claude, args.rounds, args.load)
parts = {
    "race": races,
    "limits": limits.main,
    "scale": scale.main,
    "features": features.main,
    "triggers": triggers.main,
}
for name in args.parts:
    parts[name]()
    print()
