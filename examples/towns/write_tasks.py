"""Write train.jsonl and eval.jsonl beside this file. No town is in both."""

import json
import random
from pathlib import Path

from tools import entry, look_up

STARTS = "Ash Birch Clay Dun Elm Fern Glen Hay Ivy Kirk"
STARTS += " Long Mill North Oak Pine Red Stone Thorn West Wood"
ENDS = "ford field wick ton bury dale mouth stead ham port"


QUESTIONS = {
    "founded": "In what year was it founded?",
    "mayor": "Who is its mayor?",
    "crop": "What crop does it grow?",
    "flag": "What colour is its flag?",
}


def question(key: str, town: str) -> dict[str, str]:
    return {"role": "user", "content": f"Look up {town}. {QUESTIONS[key]}"}


# A model this small calls no tool unless it is shown how.
CALL = {"name": "look_up", "arguments": {"town": "Kelby"}}
EXAMPLE = [
    question("mayor", "Kelby"),
    {"role": "assistant", "content": f"<tool_call>{json.dumps(CALL)}</tool_call>"},
    {"role": "tool", "name": "look_up", "content": look_up("Kelby")},
    {"role": "assistant", "content": f"Final Answer: {entry('Kelby')['mayor']}"},
]

draw = random.Random(0)
towns = draw.sample([start + end for start in STARTS.split() for end in ENDS.split()], 200)
for name, own in (("train", towns[:100]), ("eval", towns[100:])):
    with Path(__file__).with_name(f"{name}.jsonl").open("w") as file:
        for town in own:
            key, fact = draw.choice(sorted(entry(town).items()))
            row = {"id": town, "messages": [*EXAMPLE, question(key, town)]}
            print(json.dumps(row | {"metadata": {"expected_answer": fact}}), file=file)
