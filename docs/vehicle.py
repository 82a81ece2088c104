"""A vehicle on a straight road, located by odometry and a range, both with bounded errors.

A set-membership filter keeps the positions that the bounds on the errors allow. A tracker learns,
from one particle of a particle filter at each step, where in that set the vehicle tends to be. Only
the simulated sensors and the final score see the true position.
"""

import argparse
from typing import NamedTuple

import numpy as np

import symme

STEPS, SETTLING, PARTICLES = 6000, 500, 200
SLIP = 0.5
"""The largest error of the odometer in a step, in metres."""
SHORT, LONG = 1.0, 3.0
"""How far a range may be off. Echoes make it too long more often than too short."""
SHAPE = 2, 4
"""Between those bounds, the error of a range follows this beta distribution."""


class Drive(NamedTuple):
    """At each step: the true position, the feasible set, and the 95% interval."""

    truth: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def coverage(self):
        return np.mean((self.start <= self.truth) & (self.truth <= self.stop))

    def share(self):
        """The mean width of the interval, as a share of the feasible set's."""
        return np.mean((self.stop - self.start) / (self.upper - self.lower))


def slips(random, size):
    return random.triangular(-SLIP, 0, SLIP, size)


def drive(seed):
    world, random = np.random.default_rng(seed).spawn(2)
    odometry = 1 + 0.5 * np.sin(np.arange(STEPS) / 40)
    truth = world.uniform(10, 20) + np.cumsum(odometry + slips(world, STEPS))
    ranges = truth - SHORT + (SHORT + LONG) * world.beta(*SHAPE, STEPS)

    lower, upper = 10.0, 20.0
    particles = random.uniform(lower, upper, PARTICLES)
    tracker = symme.Tracker(order=6, bounds=(lower, upper), window=SETTLING)
    history = []
    for moved, measured in zip(odometry, ranges, strict=True):
        lower = max(lower + moved - SLIP, measured - LONG)
        upper = min(upper + moved + SLIP, measured + SHORT)

        particles = particles + moved + slips(random, PARTICLES)
        error = ((measured - particles + SHORT) / (SHORT + LONG)).clip(0, 1)
        weights = error ** (SHAPE[0] - 1) * (1 - error) ** (SHAPE[1] - 1)
        if weights.any():
            particles = random.choice(particles, PARTICLES, p=weights / weights.sum())
        else:
            particles = random.uniform(lower, upper, PARTICLES)

        tracker.update(particles[0], bounds=(lower, upper))
        history.append((lower, upper, *tracker.interval(0.95)))
    return Drive(truth[SETTLING:], *np.transpose(history[SETTLING:]))


def plot(run, path, steps=120):
    from matplotlib.figure import Figure

    lower, upper, start, stop = (ends[:steps] - run.truth[:steps] for ends in run[1:])
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes, time = figure.subplots(), SETTLING + np.arange(steps)
    axes.fill_between(time, lower, upper, step="mid", color="0.85", lw=0, label="feasible set")
    axes.fill_between(time, start, stop, step="mid", color="#6baed6", lw=0, label="95% interval")
    axes.axhline(0, color="black", lw=1, label="true position")
    missed = time[(start > 0) | (stop < 0)]
    axes.plot(missed, 0 * missed, "x", color="#b2182b", label="missed")
    axes.set(xlabel="step", ylabel="metres ahead of the truth", xlim=time[[0, -1]])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="how many drives to simulate")
    parser.add_argument("--figure", default="vehicle.png", help="where to draw the first")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    runs = [drive(seed) for seed in range(options.seeds)]
    for seed, run in enumerate(runs):
        print(
            f"seed {seed}: coverage {run.coverage():.1%}, in {run.share():.0%} of the set's width"
        )
    print(f"mean coverage {np.mean([run.coverage() for run in runs]):.1%}")
    plot(runs[0], options.figure)


if __name__ == "__main__":
    main()
