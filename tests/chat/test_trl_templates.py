"""Every chat template in the trl wheel is rendered exactly, or refused with a reason."""

import copy
import importlib.util
import json
import re
from pathlib import Path

import pytest

from fakes import ROOT, ScriptedEngine, add, call, collect, echo, make_env, tokenizer_of
from tool_env import Task, tool
from tool_env.chat import ToolCall, parse_calls
from tool_env.chat.template import ChatTemplate
from tool_env.chat.vocabulary import Vocabulary
from tool_env.errors import TemplateError

FOLDER = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.jinja"))}
# What docs/models.md promises.
WORKING = re.compile(
    r"(qwen2|qwen2_base|qwen2_5\w*?|qwen3|qwen3_v2|qwen3_vl|qwen3_(instruct|thinking)_2507\w*?"
    r"|smollm2|smollm3\w*?|smolvlm_v2|llama3|llama3_1_v2|phi4_mini\w*?"
    r"|qwen3_(5|6|8|coder)\w*?|nemotron\w+?|minicpmv4_7|lfm3\w*?)(_training)?"
)


def tokenizer_for(template):
    """SmolLM2's tokenizer, with the template's own control tokens."""
    tokenizer = copy.deepcopy(tokenizer_of("smollm2"))
    spelt = re.findall(
        r"<[|｜][^<>\s'\"]+>|<[a-z_]+\|>|<(?:start|end)_of_\w+>|</assistant>", template
    )
    tokenizer.add_tokens(["<s>", "</s>", *sorted(set(spelt))], special_tokens=True)
    tokenizer.bos_token, tokenizer.eos_token, tokenizer.chat_template = "<s>", "</s>", template
    return tokenizer


@pytest.mark.parametrize("name", TEMPLATES)
def test_template_is_matched_or_refused(name):
    tokenizer = tokenizer_for(TEMPLATES[name])
    prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Add."}]
    calls = call("add", a=1, b=2) + call("echo", text="Done.")

    def reply(text):
        def sample(request):
            thinking = tokenizer.decode(request.prompt_ids).rstrip().endswith("<think>")
            ids = engine.encode(("Hm.\n</think>\n\n" if thinking else "") + text)
            return [*ids, next(one for one in request.stop_ids if one != tokenizer.eos_token_id)]

        return sample

    engine = ScriptedEngine(tokenizer, [reply(calls), reply("3")])
    try:
        (group,) = collect(make_env([Task(prompt)]), engine)
    except TemplateError as error:
        assert not WORKING.fullmatch(name), error
        assert re.search("chat template|parser cannot read", str(error))
        assert not engine.requests
        return
    assert WORKING.fullmatch(name)
    (trajectory,) = group.trajectories
    assert [message["content"] for message in trajectory.messages[3:5]] == ["3", "Done."]

    def render(messages, tools):
        return tokenizer.apply_chat_template(
            messages, tools=tools, add_generation_prompt=True, tokenize=False
        )

    first, second = (tokenizer.decode(request.prompt_ids) for request in engine.requests)
    schemas = [add.schema, echo.schema]
    if "Add two numbers" in render(prompt, schemas):
        assert first == render(prompt, schemas)
    else:
        system = re.search(r"Be brief\..*Add two numbers.*</tool_call>", first, re.DOTALL)[0]
        assert first == render([{"role": "system", "content": system}, prompt[1]], None)
    # A template may rewrite the reasoning of a past reply, so the comparison starts at its calls.
    whole = render(trajectory.messages[:5], schemas)
    assert second.startswith(first)
    assert second[second.index(calls) :] == whole[whole.index(calls) :]


@tool
def book(
    name: str,
    code: str,
    seats: int,
    price: float,
    window: bool,
    stops: list[str],
    extras: dict,
    note: str | None,
):
    """Book a seat."""


@pytest.mark.parametrize("name", [*filter(WORKING.fullmatch, TEMPLATES)])
def test_call_that_the_template_renders_parses_back(name):
    arguments = {"name": 'Zoë "Z"\n <b>', "code": "007", "seats": 2, "price": 1.5, "window": False}
    arguments |= {"stops": ["a", "1"], "extras": {"bag": True, "n": None}, "note": None}
    made = [ToolCall("book", arguments), ToolCall("echo", {"text": "true"})]
    calls = [
        {"function": {"name": one.name, "arguments": json.dumps(one.arguments)}} for one in made
    ]
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "content": "Done."},
    ]
    tokenizer, schemas = tokenizer_for(TEMPLATES[name]), [book.schema, echo.schema]
    prompt = ChatTemplate(Vocabulary(tokenizer)).first_prompt(Task(messages).prompt(), schemas)
    assert parse_calls(tokenizer.decode(prompt.ids).rpartition("Go.")[2], schemas) == made


def test_docs_list_the_families_that_work():
    page = (ROOT / "docs" / "models.md").read_text()
    working = {name for name in TEMPLATES if WORKING.fullmatch(name)}
    assert len(working) > 20
    assert {name for name in working if not name.endswith("_training")} == set(
        re.findall(r"`(\w+)`", page.partition("## Families that work")[2].partition("\n## ")[0])
    )
