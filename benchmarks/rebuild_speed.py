"""Times rebuilds of the real cpu image against two baselines. docs/speed.md gives the method."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from rebuild import builds, commands
from rebuild.verdicts import verdicts
from rocm_images.cli.output import print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--quick", action="store_true", help="only the cases that build nothing")
    args = parser.parse_args()
    # Engines need a real disk, and /tmp may be memory.
    with tempfile.TemporaryDirectory(prefix="rocm-images-bench-", dir="/var/tmp") as name:
        figures = commands.measure(Path(name))
        if not args.quick:
            figures |= builds.measure(Path(name))
    judged = verdicts(figures)
    if args.json:
        missed = [verdict.target for verdict in judged if not verdict.met]
        print(json.dumps({"cores": os.cpu_count(), **figures, "missed": missed}, indent=2))
        return
    rows = ([v.target, v.measured, "met" if v.met else "missed"] for v in judged)
    print_table(["target", "measured", "verdict"], rows)
    for line in figures.get("reproducible", {}).get("differences", ()):
        print(line)


if __name__ == "__main__":
    main()
