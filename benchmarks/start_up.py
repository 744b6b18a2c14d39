"""Times whole processes, beside one that only imports NumPy.

python benchmarks/start_up.py
"""

import statistics
import subprocess
import sys
import tempfile
import time

COMMANDS = {
    "import numpy": ["-c", "import numpy"],
    "--help": ["-m", "eetdeploy", "--help"],
    "info eetnet-r8": ["-m", "eetdeploy", "info", "eetnet-r8"],
    "export for the MAX78000": ["-m", "eetdeploy", "export", "--model", "eetnet-r8", "--target", "max78000"],
    "export for the STM32U5": ["-m", "eetdeploy", "export", "--model", "eetnet-r8", "--target", "stm32u5"],
}


def seconds(arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


if __name__ == "__main__":
    medians = {name: statistics.median(seconds(arguments) for _ in range(7)) for name, arguments in COMMANDS.items()}
    for name, median in medians.items():
        print(f"{name:25} {median:5.2f} s {median / medians['import numpy']:5.1f} x")
