"""The rollout workload, and a scripted server for it: python workload.py DATA PORT [heavy]

Each reply has about 180 tokens of reasoning. All but an episode's last make one search, which gives
five results with 200-character snippets. The model name in a request is its number of turns.
"""

import asyncio
import functools
import itertools
import json
import random
import sys
from pathlib import Path

GROUP_SIZE = 16
SYSTEM = "Search if you need to, then end with `Final Answer: <answer>`."
DESCRIPTION = "Search Wikipedia."
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
SCHEMA = {
    "type": "function",
    "function": {"name": "search", "description": DESCRIPTION, "parameters": PARAMETERS},
}
QUERIES = 2900


@functools.cache
def passages(data):
    lines = (Path(data) / "wikipedia/passages.jsonl").read_bytes().splitlines()
    return [{"title": row["title"], "text": row["text"][:200]} for row in map(json.loads, lines)]


def search(data, query):
    first = int(query.split()[-1]) * 5
    return [
        {
            "title": one["title"],
            "link": f"https://en.wikipedia.org/wiki/{one['title'].replace(' ', '_')}",
            "snippet": one["text"],
        }
        for one in passages(data)[first : first + 5]
    ]


def prompt(number):
    question = f"In what year did the subject of question {number} first appear in print?"
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]


def heavy_tailed(seconds):
    """A time whose median is `seconds`, and which is ten times that once in a hundred."""
    return seconds * min(random.lognormvariate(0, 1), 30)


def serve(data, port, heavy):
    import msgspec
    from aiohttp import web
    from tokenizers import Tokenizer

    folder = Path(data) / "qwen3-tokenizer"
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    start, end = map(tokenizer.token_to_id, ("<|im_start|>", "<|im_end|>"))
    numbers, rng = itertools.cycle(range(QUERIES)), random.Random(0)
    logprobs = [-rng.expovariate(2) for _ in range(1000)]

    @functools.cache
    def reply(number, last):
        thought = " ".join(one["text"] for one in passages(data)[number : number + 4])[:720]
        call = json.dumps({"name": "search", "arguments": {"query": f"first appearance {number}"}})
        ending = (
            f"Final Answer: {1900 + number % 2}" if last else f"<tool_call>\n{call}\n</tool_call>"
        )
        text = f"<think>\n{thought}\n</think>\n\n{ending}"
        ids = [*tokenizer.encode(text).ids, end]
        return text, ids, [tokenizer.id_to_token(one) for one in ids], logprobs[: len(ids)]

    async def answer(request):
        body = msgspec.json.decode(await request.read())
        prompt_ids = body.get("prompt") or body["token_ids"]
        last = prompt_ids.count(start) >= 1 + 2 * int(body["model"])
        text, ids, pieces, values = reply(next(numbers), last)
        choice = {"index": 0, "token_ids": ids, "finish_reason": "stop"}
        if "prompt" in body:  # what vLLM's /v1/completions sends, wanted or not
            top = [{piece: value} for piece, value in zip(pieces, values, strict=True)]
            choice |= {"text": text, "prompt_token_ids": prompt_ids}
            choice["logprobs"] = {
                "token_logprobs": values,
                "tokens": pieces,
                "top_logprobs": top,
                "text_offset": list(range(len(ids))),
            }
        else:
            choice["logprobs"] = {
                "content": [{"token": p, "logprob": v} for p, v in zip(pieces, values, strict=True)]
            }
        if heavy:
            await asyncio.sleep(heavy_tailed(0.1))
        return web.Response(
            body=msgspec.json.encode({"choices": [choice]}), content_type="application/json"
        )

    async def models(_):
        served = [
            {"id": str(turns), "root": str(folder), "max_model_len": 32768} for turns in (3, 6, 30)
        ]
        return web.json_response({"data": served})

    async def tokenize(request):
        return web.json_response({"tokens": tokenizer.encode((await request.json())["prompt"]).ids})

    async def nothing(_):
        return web.json_response({})

    app = web.Application()
    app.add_routes(
        [web.post(path, answer) for path in ("/v1/completions", "/inference/v1/generate")]
    )
    app.add_routes([web.get("/v1/models", models), web.post("/tokenize", tokenize)])
    app.add_routes([web.post("/finish_session", nothing), web.get("/health", nothing)])
    web.run_app(app, host="127.0.0.1", port=port, backlog=4096, print=None, access_log=None)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), "heavy" in sys.argv[3:])
