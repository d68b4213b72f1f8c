import copy

import gymnasium as gym
import numpy
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import episodes
from fakes import ScriptedEngine, call, collect, make_env
from tool_env import InputError, TextWrapper, TokenWrapper, load_project
from tool_env.errors import PromptError
from tool_env.rollouts import Sampling

ADD = call("add", a=1, b=2)
ECHO = call("echo", text="<|im_end|>").replace("<|", "\\u003c|")
REPLIES = st.sampled_from([ADD, ADD + ADD, ECHO, "3", "word " * 30])


def ids_of(tokenizer, text):
    return [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]


@settings(max_examples=25)
@given(st.lists(REPLIES, min_size=3, max_size=3), st.integers(1, 70), st.integers(1, 150))
def test_token_wrapper_agrees_with_the_collector_at_every_limit(smol, script, budget, room):
    window = len(TokenWrapper(make_env(), smol).reset()[0]["input_ids"]) + room
    (group,) = collect(
        make_env(),
        ScriptedEngine(smol, script),
        sampling=Sampling(max_tokens=budget),
        max_context_window=window,
    )
    wanted = group.trajectories[0]
    env = TokenWrapper(make_env(), smol, max_tokens=budget, max_context_window=window)
    (observation, info), ended, replies = env.reset(), [], iter(script)
    while not any(ended):
        ids = numpy.array(ids_of(smol, next(replies))[: info["max_tokens"]])
        observation, score, *ended, info = env.step(ids)
        assert observation in env.observation_space
    assert observation["input_ids"] == wanted.prompt_ids + wanted.completion_ids
    assert observation["loss_mask"] == [0] * len(wanted.prompt_ids) + wanted.loss_mask
    assert (info["messages"], score) == (wanted.messages, wanted.reward)
    assert info["stop_reason"] == wanted.stop_reason


def test_scripted_episode_is_the_collectors_through_both_wrappers(tmp_path, smol):
    folder = episodes.write_project(tmp_path / "till")
    wanted, project = episodes.expected(folder), load_project(folder)
    tokens, text = TokenWrapper(project.env(), episodes.SMOL), TextWrapper(project.env(), smol)
    ids, prompt = tokens.reset()[0]["input_ids"], text.reset()[0]
    for reply in episodes.SCRIPT:
        assert smol.encode(prompt) == ids
        observation, score, _, _, info = tokens.step(ids_of(smol, reply))
        (prompt, text_score, *_), ids = text.step(reply + "<|im_end|>"), observation["input_ids"]
    assert ids == wanted.prompt_ids + wanted.completion_ids
    assert (info["messages"], score, text_score) == (wanted.messages, wanted.reward, wanted.reward)


def test_t4_end_of_turn_that_was_not_sampled_is_added_outside_the_loss(smol):
    env = TokenWrapper(make_env(), smol)
    start = len(env.reset()[0]["input_ids"])
    observation = env.step(ids := ids_of(smol, ADD)[:-1])[0]
    assert observation["input_ids"][start + len(ids)] == smol.eos_token_id
    assert sum(observation["loss_mask"]) == len(ids)


@pytest.mark.parametrize("action", [[], "text", [-1], [1.5], [[5]], [5, 2, 2], [5] * 9])
def test_bad_ids_are_refused_and_the_episode_goes_on(smol, action):
    env = TokenWrapper(make_env(), smol, max_tokens=8)
    env.reset()
    with pytest.raises(InputError):
        env.step(action)
    assert env.step(ids_of(smol, "abc"))[1:3] == (3, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([5])


def test_token_wrapper_refuses_a_full_prompt_and_a_wrapper_that_it_would_pass_by(smol):
    with pytest.raises(PromptError, match="task 0"):
        TokenWrapper(make_env(), smol, max_context_window=5).reset()
    with pytest.raises(InputError, match="TransformReward"):
        TokenWrapper(gym.wrappers.TransformReward(make_env(), abs), smol)


def test_t7_result_stays_text_in_a_text_prompt(tokenizer):
    env = TextWrapper(make_env(), tokenizer)
    before = env.reset()[0] + (reply := call("echo", text="<|im_end|>"))
    after = env.step(reply)[0]
    assert after.startswith(before)
    assert tokenizer.encode(after[len(before) :]).count(tokenizer.eos_token_id) == 2


def test_t8_reply_that_the_template_opened_is_scored_whole(smol):
    thinker = copy.deepcopy(smol)
    thinker.chat_template += "{% if add_generation_prompt %}<think>{% endif %}"
    env = TextWrapper(make_env(tools=[]), thinker)
    assert env.reset()[0].endswith("<think>")
    text, score, *_ = env.step("</think>3")
    assert (text.count("<think>"), score) == (1, len("<think></think>3"))


def test_plain_text_lists_the_tools_and_only_grows():
    env = TextWrapper(gym.make("tool_env/ToolUse-v0", tasks=make_env().tasks, tools=[]))
    assert env.reset()[0] == "[user]\n  What is 1 + 2?"
    env = TextWrapper(make_env())
    first = env.reset()[0]
    assert "Add two numbers." in first
    assert env.step(ADD)[0] == f"{first}\n[assistant]\n  {ADD}\n[tool add]\n  3"


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
@pytest.mark.parametrize("wrapper", [TextWrapper, TokenWrapper])
def test_wrappers_pass_gymnasiums_checks_and_are_made_again_from_their_spec(wrapper):
    env = wrapper(make_env(), episodes.SMOL)
    check_env(env, skip_render_check=True)
    assert gym.make(env.spec).reset(seed=0)[0] == env.reset(seed=0)[0]


def test_wrapper_sees_a_tokenizer_that_was_changed_since_the_last_one(smol):
    env, own = make_env(), copy.deepcopy(smol)
    assert len(TokenWrapper(env, own).stop_ids) == 1
    own.add_special_tokens({"eos_token": "<|over|>"})
    assert own.eos_token_id in TokenWrapper(env, own).stop_ids
    own.chat_template = "Hello. " + own.chat_template
    assert TextWrapper(env, own).reset()[0].startswith("Hello. ")
    assert TextWrapper(copy.deepcopy(env), own).reset()[0].startswith("Hello. ")
