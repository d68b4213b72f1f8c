"""Stand-ins and builders that many tests share."""

import asyncio
import contextlib
import functools
import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pydantic
import pytest

from tool_env import Task, ToolUseEnv, reward, tool
from tool_env.chat.vocabulary import load_tokenizer
from tool_env.rollouts import Capacity, Collector, Completion

ROOT = Path(__file__).parents[1]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def shared(name):
    """A path in the public test data, which is kept beside the repository and not in it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def json_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@functools.cache
def tokenizer_of(family):
    return load_tokenizer(SMOL if family == "smollm2" else shared("qwen3-tokenizer"))


def call(name, /, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def echo(text: str) -> str:
    """Say it back."""
    return text


@reward
def length(args, messages):
    return len(messages[-1]["content"])


def task(question="What is 1 + 2?", **fields):
    return Task([{"role": "user", "content": question}], **fields)


def make_env(tasks=None, tools=(add, echo), rewards=(length,), **options):
    return ToolUseEnv(tasks or [task()], tools, rewards, **options)


def started(*args, **options):
    env = make_env(*args, **options)
    env.reset(options={"task": 0})
    return env


def results(env, action):
    """The contents of the tool messages that an action brings."""
    messages = env.step(action)[0]["messages"]
    last_reply = max(n for n, message in enumerate(messages) if message["role"] == "assistant")
    return [message["content"] for message in messages[last_reply + 1 :]]


class ScriptedEngine:
    """Gives `script[n]` as each episode's reply number n.

    Text is encoded and given the end-of-turn token. A list of ids, or a Completion, is given as it
    is. A function is first called with the request.
    """

    model = "scripted"
    capacity = Capacity(64)

    def __init__(self, tokenizer, script, context_window=8192):
        self.tokenizer, self.script, self.context_window = tokenizer, script, context_window
        self.requests = []
        self._turns = {}

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    async def generate(self, request):
        self.requests.append(request)
        prompt = tuple(request.prompt_ids)
        turn = max((n for seen, n in self._turns.items() if prompt[: len(seen)] == seen), default=0)
        await asyncio.sleep(0)
        reply = self.script[turn]
        if callable(reply):
            reply = reply(request)
            reply = await reply if asyncio.iscoroutine(reply) else reply
        if isinstance(reply, str):
            reply = [*self.encode(reply), self.tokenizer.eos_token_id]
        if isinstance(reply, list):
            ids = reply[: request.max_tokens]
            logprobs = [-1 - n / 64 for n in range(len(ids))]
            reply = Completion(ids, logprobs, "stop" if ids == reply else "length")
        self._turns[(*prompt, *reply.ids)] = turn + 1
        return reply

    async def close(self):
        pass


def collect(env, engine, group_size=1, **options):
    with Collector(env, engine, group_size=group_size, **options) as collector:
        return sorted(collector.collect(), key=lambda group: group.trajectories[0].group)


def play(tokenizer, script, env=None, **options):
    """One episode's trajectory, and the engine that sampled it."""
    engine = ScriptedEngine(tokenizer, script)
    return collect(env or make_env(), engine, **options)[0].trajectories[0], engine


@contextlib.contextmanager
def http_server(answer, host="127.0.0.1"):
    """Serve `answer(handler, body)`, which gives `(status, body)` or `(status, body, headers)`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = answer(self, json.loads(sent) if sent else None)
            if reply is None:
                self.close_connection = True
                return
            status, body, headers = (*reply, {})[:3]
            data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

        def handle_error(self, request, client_address):
            if not isinstance(sys.exception(), ConnectionError):
                super().handle_error(request, client_address)

    with Server((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


def vllm_like(tokenizer, reply="Final Answer: 3", *, change=None, tokenize=True, seen=None):
    """An `answer` for `http_server` that speaks vLLM's API. `change` may replace each choice."""

    def answer(handler, body):
        if handler.path == "/v1/models":
            return 200, {"data": [{"id": SMOL, "root": SMOL, "max_model_len": 4096}]}
        if handler.path == "/tokenize" and tokenize:
            return 200, {"tokens": tokenizer.encode(body["prompt"], add_special_tokens=False)}
        if handler.path != "/v1/completions":
            return 404, "no such page"
        if seen is not None:
            seen.append(body)
        text = reply(body) if callable(reply) else reply
        ids = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
        logprobs = {"token_logprobs": [-0.5] * len(ids)}
        choice = {"text": text, "token_ids": ids, "logprobs": logprobs, "finish_reason": "stop"}
        choice = change(choice) if change else choice
        return (200, {"choices": [choice]}) if isinstance(choice, dict) else choice

    return answer


def command(*args):
    return [sys.executable, "-P", "-m", "tool_env.cli", *map(str, args)]


def run_cli(*args, **options):
    return subprocess.run(command(*args), capture_output=True, text=True, check=False, **options)


def chat_reply(content, finish_reason="stop", **fields):
    """What an OpenAI-compatible endpoint answers."""
    message = {"role": "assistant", "content": content, **fields}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason}]}


def assert_valid_for_openai(body):
    """Check a request against the openai package's own types, allowing no other field."""
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    def plain(value):  # lists are checked only as they are read
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return [plain(item) for item in value] if isinstance(value, list | Iterator) else value

    adapter = pydantic.TypeAdapter(CompletionCreateParamsNonStreaming)
    assert plain(adapter.validate_python(body)) == body


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def assert_whole(file, groups, group_size):
    """Every episode is in the file once, scored, with its group's advantage. Returns the lines."""
    lines = json_lines(file)
    assert sorted((one["group"], one["sample"]) for one in lines) == [
        (g, s) for g in range(groups) for s in range(group_size)
    ]
    for start in range(0, len(lines), group_size):
        group = lines[start : start + group_size]
        rewards = [one["reward"] for one in group]
        assert len({one["group"] for one in group}) == 1
        assert None not in rewards
        mean, deviation = statistics.fmean(rewards), statistics.stdev(rewards)
        assert [one["advantage"] for one in group] == pytest.approx(
            [(r - mean) / (deviation + 1e-6) for r in rewards], abs=1e-6
        )
        assert all(
            len(one["completion_ids"]) == len(one["loss_mask"]) == len(one["logprobs"]) > 0
            for one in group
        )
    return lines
