"""Draw docs/training.png from a training folder: python curve.py OUT. It needs matplotlib."""

import statistics
import sys
from pathlib import Path

from matplotlib import pyplot

from tool_env.rollouts import load_run
from tool_env.rollouts.report import report_on

if __name__ == "__main__":
    out = Path(sys.argv[1])
    means = [statistics.fmean(one.reward for one in group) for group in load_run(out).groups()]
    smooth = [statistics.fmean(means[max(0, n - 5) : n + 5]) for n in range(len(means))]
    figure, axes = pyplot.subplots(figsize=(7, 3), layout="constrained")
    axes.plot(means, ".", color="#9aa4af", label="A training group")
    axes.plot(smooth, color="#9aa4af", label="Mean of ten")
    for number, run in enumerate((out / "eval").iterdir()):
        figures = report_on(load_run(run))
        step, mean = int(run.name.removeprefix("step-")), figures["mean_reward"]
        label = None if number else "Held out, with its 95% interval"
        axes.errorbar(
            step, mean, mean - figures["interval"][0], fmt="o", color="#3b82f6", label=label
        )
    axes.set(xlabel="Step", ylabel="Reward")
    axes.legend(frameon=False, loc=(0.15, 0.03))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs/training.png", dpi=110)
