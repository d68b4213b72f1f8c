"""A register of imaginary towns. Each entry is drawn at random, so none can be guessed."""

import random

from tool_env import tool

PEOPLE = "Abel Brandt Costa Dunn Ellis Frost Grant Hayes Irwin Jones Kerr Lowe Marsh Nash".split()


def entry(town: str) -> dict[str, str]:
    draw = random.Random(town.strip().lower())
    facts = list(zip(("mayor", "doctor", "teacher", "baker"), draw.sample(PEOPLE, 4), strict=True))
    return dict(draw.sample(facts, len(facts)))


@tool
def look_up(town: str) -> str:
    """Find a town."""
    return ", ".join(f"{job}: {name}" for job, name in entry(town).items())
