"""AISSM beside its baselines, under the same training, on simulated eyes that none of them has seen.

python benchmarks/aissm_study.py runs/study
python benchmarks/aissm_study.py runs/study --arch aissm --variant full --seeds 1 --epochs 2
"""

from pathlib import Path

import click
import numpy as np
from tabulate import tabulate

from eetdeploy.cli.options import VARIANT
from eetdeploy.events.window_file import write_windows
from eetdeploy.scoring.metrics import Metrics, score
from eetdeploy.scoring.movements import MOVEMENTS
from eetdeploy.simulation.recording import simulate_users
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.settings import Request
from eetdeploy.workflows.train import train

USERS, TEST_USERS, WINDOWS, RESOLUTION = 222, 60, 256, (80, 60)


def figures(metrics: Metrics) -> list[float]:
    moving = [metrics.by_movement[name]["mean_px"] for name in MOVEMENTS]
    return [metrics.mean_px, *moving, 100 * metrics.p5, 100 * metrics.p10, 100 * metrics.p15]


@click.command()
@click.argument("folder", type=Path)
@click.option("--arch", default="aissm-nano", show_default=True)
@click.option("--variant", "variants", type=VARIANT, multiple=True, default=VARIANT.choices)
@click.option("--seeds", default=3, show_default=True)
@click.option("--epochs", default=6, show_default=True)
def main(folder: Path, arch: str, variants: tuple[str, ...], seeds: int, epochs: int) -> None:
    """Run it again to resume. Each cell is the mean over the seeds, and their standard deviation."""
    data = folder / "sequences"
    if not (data / f"sim{USERS}.h5").exists():
        for windows in simulate_users(USERS, WINDOWS, seed=1, scene="sensor"):
            write_windows(data / f"{windows.user}.h5", windows)
    unseen, rows = list(simulate_users(TEST_USERS, WINDOWS, seed=2, scene="sensor")), []
    for variant in variants:
        results = []
        for seed in range(seeds):
            request = Request([data], arch, variant=variant, test_users=[], epochs=epochs, seed=seed)
            network = train(Run.open(folder / f"{arch}-{variant}-seed{seed}"), request)
            results.append(figures(score(network, unseen, resolution=RESOLUTION)))
        spreads = (
            [f" ± {each:.1f}" for each in np.std(results, axis=0, ddof=1)] if seeds > 1 else [""] * len(results[0])
        )
        cells = [f"{mean:.1f}{spread}" for mean, spread in zip(np.mean(results, axis=0), spreads, strict=True)]
        rows.append([f"`{variant}`", f"{network.blueprint.graph.weight_bytes:,}", *cells])
    headers = ["`--variant`", "Weights", "Mean, px", *map(str.capitalize, MOVEMENTS), "P5, %", "P10, %", "P15, %"]
    click.echo(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
