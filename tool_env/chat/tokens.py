"""An episode's tokens. They are only ever appended, and sampled ids stay as they were sampled."""

from collections.abc import Sequence

from tool_env.chat.messages import Message, TokenLimit, ToolSchema
from tool_env.chat.template import ChatTemplate, Prompt


class Tokens:
    """`insert` and `add_reply` take turns. What is inserted is kept only once a reply follows it,
    so that however the episode ends, its last token is a sampled one.
    """

    def __init__(
        self, template: ChatTemplate, prompt: Prompt, window: int, max_tokens: int
    ) -> None:
        self.template, self._window, self._max_tokens = template, window, max_tokens
        self.prompt_ids = list(prompt.ids)
        self.completion_ids: list[int] = []
        self.loss_mask: list[int] = []
        self.logprobs: list[float] = []
        self.inserted = Prompt([], prompt.reply_start)

    def __len__(self) -> int:
        return len(self.prompt_ids) + len(self.completion_ids) + len(self.inserted.ids)

    @property
    def next_prompt(self) -> list[int]:
        return [*self.prompt_ids, *self.completion_ids, *self.inserted.ids]

    @property
    def budget(self) -> int:
        """How many tokens the next reply may have. It is 0 if the context is full."""
        return max(0, min(self._max_tokens, self._window - len(self)))

    @property
    def limit(self) -> TokenLimit:
        """What stopped the last reply, if it used up its budget."""
        return "max_context_window" if len(self) >= self._window else "max_tokens"

    def insert(self, first: Message, new: Sequence[Message], tools: Sequence[ToolSchema]) -> None:
        """Add the messages that answer the last reply. `first` is the conversation's first."""
        self.inserted = self.template.next_prompt(first, new, tools, self.completion_ids[-1])

    def add_reply(self, ids: list[int], logprobs: list[float]) -> str:
        """Add sampled ids, and return the text of their message."""
        text, inserted = self.template.reply_text(self.inserted, ids), self.inserted.ids
        self.completion_ids += inserted + ids
        self.loss_mask += [0] * len(inserted) + [1] * len(ids)
        self.logprobs += [0.0] * len(inserted) + logprobs
        self.inserted = Prompt([], "")
        return text
