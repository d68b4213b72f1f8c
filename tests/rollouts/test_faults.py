"""Servers that stall, die and come back."""

import itertools
import threading
import time

import pytest

from fakes import collect, http_server, make_env, task, vllm_like
from tool_env import InputError
from tool_env.errors import JobStoppedError
from tool_env.rollouts import Capacity, Collector, VLLMServer, station


def switchable(smol, up, seen):
    answer = vllm_like(smol, seen=seen)
    return lambda handler, body: answer(handler, body) if up.is_set() else None


def test_dead_server_is_left_for_the_other_and_taken_back(smol):
    up, flaky_seen, groups = threading.Event(), [], []
    up.set()
    with (
        http_server(switchable(smol, up, flaky_seen)) as flaky,
        http_server(vllm_like(smol)) as steady,
    ):
        servers = [VLLMServer(url, tokenizer=smol) for url in (flaky, steady)]
        up.clear()
        with Collector(make_env(), servers, group_size=2, concurrency=8) as collector:
            for group in collector.collect(
                itertools.takewhile(lambda _: not flaky_seen, itertools.repeat(0))
            ):
                groups.append(group)
                if len(groups) == 200:
                    up.set()
    assert len(groups) > 200
    assert all(one.reward is not None for group in groups for one in group.trajectories)


def test_job_waits_for_a_server_and_then_stops(smol):
    up = threading.Event()
    up.set()
    with http_server(switchable(smol, up, [])) as url:
        server = VLLMServer(url, tokenizer=smol)
        up.clear()
        with pytest.raises(JobStoppedError, match=r"no server has answered for 0\.5 s"):
            collect(make_env(), server, server_wait=0.5)
        threading.Timer(1.5, up.set).start()
        assert collect(make_env(), server)[0].trajectories[0].stop_reason == "answered"


def test_stalled_request_is_tried_again(smol, monkeypatch):
    monkeypatch.setattr(station.Station, "_patience", lambda self, _: 0.3 if self._slowest else 99)
    tries = itertools.count()
    answer = vllm_like(smol, change=lambda one: one if next(tries) else time.sleep(20))
    with http_server(answer) as url:
        (group,) = collect(make_env(), VLLMServer(url, tokenizer=smol), group_size=2)
    assert [one.turns[0].engine_seconds < 10 for one in group.trajectories] == [True, True]
    assert next(tries) == 3


def test_job_whose_episodes_all_fail_alike_stops_early(smol):
    numbers, seen = itertools.count(), []
    with http_server(
        vllm_like(smol, change=lambda _: (400, f"request {next(numbers)} is bad"), seen=seen)
    ) as url:
        server = VLLMServer(url, tokenizer=smol)
        with pytest.raises(JobStoppedError, match=r"failed in the same way: .* is bad"):
            collect(make_env([task()] * 500), server, group_size=8, concurrency=16)
    assert len(seen) < 100


def test_key_and_capacity_are_read(smol, monkeypatch):
    answer = vllm_like(smol)
    metrics = '# TYPE vllm:cache_config_info gauge\nvllm:cache_config_info{block_size="16",num_gpu_blocks="100",kv_cache_size_tokens="None"} 1.0\n'

    def guarded(handler, body):
        if handler.path == "/metrics":
            return 200, metrics
        return (
            answer(handler, body) if handler.headers["Authorization"] == "Bearer k" else (401, "")
        )

    with http_server(guarded) as url:
        with pytest.raises(InputError, match="VLLM_API_KEY"):
            VLLMServer(url, tokenizer=smol)
        monkeypatch.setenv("VLLM_API_KEY", "k")
        server = VLLMServer(url, tokenizer=smol)
        assert collect(make_env(), server)[0].trajectories[0].stop_reason == "answered"
    assert server.capacity == Capacity(1024, 1600, 16)


def test_stream_still_gives_up_a_stall_after_another_stream_has_ended(smol):
    stall, over = [], threading.Event()

    def reply(_):
        return "Late" if stall and stall.pop() and not over.wait(20) else "Soon."

    with http_server(vllm_like(smol, reply)) as url:
        pace = {"concurrency": 1, "request_timeout": 1}
        with Collector(make_env(), VLLMServer(url), group_size=1, **pace) as collector:
            next(first := collector.collect([0] * 10))
            list(collector.collect([0]))
            [next(first) for _ in range(4)]
            stall.append(True)
            replies = [group.trajectories[0].messages[-1]["content"] for group in first]
        over.set()
    assert (replies, stall) == (["Soon."] * 5, [])
