"""A register of imaginary towns. Each entry is drawn at random, so none can be guessed."""

import random

from tool_env import tool

CHOICES = {
    "founded": [str(year) for year in range(1500, 1900)],
    "mayor": "Abel Brandt Costa Dunn Ellis Grant Hayes Irwin Jones Kerr Lowe Nash".split(),
    "crop": "barley beans corn cotton flax grapes hops oats olives rice rye wheat".split(),
    "flag": "black blue brown green grey orange pink purple red white yellow".split(),
}


def entry(town: str) -> dict[str, str]:
    draw = random.Random(town.strip().lower())
    return {key: draw.choice(CHOICES[key]) for key in draw.sample(list(CHOICES), len(CHOICES))}


@tool
def look_up(town: str) -> str:
    """Find a town."""
    return ", ".join(f"{key}: {value}" for key, value in entry(town).items())
