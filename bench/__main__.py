"""Run the named benchmarks, or all of them."""

import argparse
import importlib

import uvloop

SUITES = ("cpu", "work", "scale", "wide", "voice", "accuracy", "soak")

parser = argparse.ArgumentParser("python -m bench", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
parser.add_argument("--only", help="run only the rows whose name holds this text")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")
for suite in arguments.suites or SUITES:
    print(f"\n## {suite}\n", flush=True)
    uvloop.run(importlib.import_module(f"bench.{suite}").main(arguments.only or ""))
