"""Rerun all the timings, or all the statistical validation. Needs the extras [sherpa] and [benchmark].

python -m benchmarks speed | validation
"""

import argparse
import subprocess
import sys

from .tails import COVERAGE

SUITES = {
    "speed": ["speed", "unusual", "modeling", "plr_speed", "tails speed", "search speed", "imaging_speed"],
    "validation": [
        "agreement",
        "calibration",
        "modeling calibration",
        "plr_validation",
        f"tails reference {' '.join(COVERAGE)}",
        "search false-alarms power",
        "continuum",
        "imaging_calibration",
        "imaging_depth",
        "imaging_paper",
    ],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    failed = []
    for command in SUITES[parser.parse_args().suite]:
        print(f"\n## python -m benchmarks.{command}", flush=True)
        if subprocess.run([sys.executable, "-m", *f"benchmarks.{command}".split()]).returncode:
            failed.append(command)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
