"""A model's chat template, tried on an environment's tasks before anything is sampled."""

from collections.abc import Mapping, Sequence
from typing import Any

from tool_env.chat.template import ChatTemplate
from tool_env.chat.vocabulary import Vocabulary, as_tokenizer
from tool_env.errors import located
from tool_env.setups import Setup


def template_for(
    setups: Sequence[Setup], tokenizer: Any, kwargs: Mapping[str, Any] | None = None
) -> ChatTemplate:
    """`tokenizer` may be a model's name. A template that cannot carry the tasks is refused."""
    template = ChatTemplate(Vocabulary(as_tokenizer(tokenizer)), kwargs)
    if any(setup.schemas for setup in setups):
        template.renderer.check_tool_use(setups[0].rules.parser)
    shapes = {(*(one["role"] for one in s.task.messages), bool(s.schemas)): s for s in setups}
    for setup in shapes.values():
        with located(setup.name):
            template.first_prompt(setup.task.prompt(), setup.schemas)
    return template
