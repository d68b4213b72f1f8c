import asyncio
import gc
import itertools

import pytest

from fakes import ScriptedEngine, call, collect, make_env, task
from tool_env import InputError
from tool_env.rollouts import Capacity, Collector, Sampling
from tool_env.rollouts.admission import Growth, Ledger


def fill(ledger, group_size, now=0.0):
    for number in itertools.count(len(ledger)):
        if not ledger.fits(number // group_size, 1000, now):
            return len(ledger)
        ledger.enter(number, number // group_size, 1000)


def ledger_of(kv_tokens):
    return Ledger(kv_tokens, 0, 100_000, Growth(max_turns=1, tokens=500))


def test_groups_shared_prompt_is_counted_once():
    assert fill(ledger_of(10_000), group_size=100) == 18
    assert fill(ledger_of(10_000), group_size=1) == 6


def test_one_episode_starts_however_small_the_cache():
    assert fill(ledger_of(10), group_size=4) == 1


def test_episodes_that_outgrow_the_estimate_are_counted_as_they_are():
    ledger = ledger_of(10_000)
    ledger.enter("big", 0, 1000)
    ledger.at_engine("big", 8600)
    assert not ledger.fits(0, 1000, 0)
    ledger.leave("big", 0, 1000)
    assert ledger.load == 0


def test_episodes_with_slow_tools_leave_the_engine_work():
    ledger = ledger_of(100_000)
    full = fill(ledger, 1000)
    for number in range(full):
        ledger.at_tools(number, now=0, turn_seconds=1)
    assert fill(ledger, 1000, now=0.01) == full
    assert 1.2 * full < fill(ledger, 1000, now=0.5) < 1.3 * full
    assert fill(ledger, 1000, now=3) >= 2 * full


def test_growth_is_learnt_and_not_misled_by_early_finishers():
    assert Growth(
        max_turns=30, tokens=3000 * 200, turns=3000, ended=1000
    ).expected == pytest.approx(600, rel=0.01)
    assert Growth(max_turns=6, tokens=100 * 200, turns=100, ended=5).expected == 1200


class Metered(ScriptedEngine):
    """Notes the most tokens that it ever had in flight."""

    def __init__(self, *arguments, kv_tokens=None):
        super().__init__(*arguments)
        self.capacity = Capacity(256, kv_tokens)
        self.live = self.peak = 0

    async def generate(self, request):
        self.live += len(request.prompt_ids)
        self.peak = max(self.peak, self.live)
        await asyncio.sleep(0.005)
        self.live -= len(request.prompt_ids)
        return await super().generate(request)


def test_live_episodes_fit_the_cache_unless_a_concurrency_is_given(smol):
    script, env = [call("echo", text="word " * 60)] * 3, make_env([task(str(n)) for n in range(60)])
    admitted, fixed = (Metered(smol, script, kv_tokens=6000) for _ in "ab")
    collect(env, admitted, sampling=Sampling(max_tokens=100))
    collect(env, fixed, sampling=Sampling(max_tokens=100), concurrency=60)
    assert 3500 < admitted.peak <= 6000 < fixed.peak


def test_group_stays_on_one_engine_and_groups_are_shared_out(smol):
    engines = [Metered(smol, [call("add", a=1, b=2), "3"]) for _ in range(3)]
    groups = collect(make_env([task(f"Q{n}") for n in range(12)]), engines, group_size=4)
    prompts = [group.trajectories[0].prompt_ids for group in groups]
    served = [
        [sum(one.prompt_ids[: len(ids)] == ids for one in engine.requests) for ids in prompts]
        for engine in engines
    ]
    assert [sorted(counts) for counts in served] == [[0] * 8 + [8] * 4] * 3


def varied_on_even_tasks(tokenizer):
    sizes = itertools.count(1)

    def reply(request):
        return "x" * (next(sizes) if "even" in tokenizer.decode(request.prompt_ids) else 500)

    return make_env([task("odd" if n % 2 else "even") for n in range(11)]), ScriptedEngine(
        tokenizer, [reply]
    )


def test_batches_are_whole_on_policy_and_record_their_model(smol):
    env, engine = varied_on_even_tasks(smol)
    engine.use_model = lambda name: setattr(engine, "model", name)
    seen = []
    with Collector(env, engine, group_size=2, batch_size=4) as collector:
        for step, batch in enumerate(collector.batches()):
            seen.append(
                (
                    len(batch.groups),
                    len(engine.requests),
                    {one.model for group in batch.groups for one in group.trajectories},
                )
            )
            collector.use_model(f"step-{step}")
        stream = collector.collect()
        next(stream)
        with pytest.raises(InputError, match="between batches"):
            collector.use_model("early")
    assert seen == [(4, 8, {"scripted"}), (4, 16, {"step-0"}), (3, 22, {"step-1"})]


def test_batches_cover_every_task_whenever_garbage_is_collected(smol):
    env, engine = varied_on_even_tasks(smol)
    numbers = []
    with Collector(env, engine, group_size=2, batch_size=4) as collector:
        for batch in collector.batches():
            numbers += [group.trajectories[0].group for group in batch.groups]
            gc.collect()
    assert sorted(numbers) == list(range(11))


def test_uniform_groups_are_replaced_and_still_count_in_the_mean(smol):
    env, engine = varied_on_even_tasks(smol)
    with Collector(env, engine, group_size=2, batch_size=4, drop_uniform_groups=True) as collector:
        first, last = collector.batches()
    assert sorted(group.trajectories[0].group for group in first.groups) == [0, 2, 4, 6]
    assert (len(first.dropped), len(last.groups), len(last.dropped)) == (3, 2, 2)
    assert first.mean_reward == pytest.approx((sum(range(1, 9)) + 6 * 500) / 14)


def test_second_epoch_has_new_seeds(smol):
    engine = ScriptedEngine(smol, ["3"])
    with Collector(
        make_env(), engine, group_size=2, batch_size=2, sampling=Sampling(seed=0)
    ) as collector:
        assert [len(batch.groups) for batch in collector.batches([0, 0, 0])] == [2, 1]
    assert len({request.seed for request in engine.requests}) == 6
