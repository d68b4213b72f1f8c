"""The viewer's three pages: the run, a group and an episode."""

import concurrent.futures
import itertools
import math
import statistics
import urllib.parse
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
import numpy
from markupsafe import Markup
from tokenizers.decoders import DecodeStream

from tool_env import markup
from tool_env.chat.vocabulary import load_tokenizer
from tool_env.errors import InputError
from tool_env.render import printable
from tool_env.rollouts.report import figures
from tool_env.rollouts.run import Run
from tool_env.rollouts.trajectory import Trajectory
from tool_env.rollouts.viewer.catalog import FILTERS, Catalog

GROUPS_ON_A_PAGE = 50
_BARS = 10


class Pages:
    """A method raises `LookupError` or `ValueError` for an address that names nothing."""

    def __init__(self, run: Run) -> None:
        self._catalog = Catalog(run)
        self._overview: dict[str, Any] = {}
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("tool_env.rollouts.viewer"),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters["number"] = lambda value, form=".3g": (
            "–" if value is None else format(value, form)
        )
        self._templates.filters["conversation"] = lambda messages: Markup(
            markup.messages_html(messages)
        )
        self._templates.globals |= {"run": run, "message_style": Markup(markup.STYLE)}
        self.version()
        name = run.record["engine"].get("tokenizer")
        self._tokenizer = concurrent.futures.ThreadPoolExecutor(1).submit(_backend, name)
        concurrent.futures.wait(
            [self._tokenizer], timeout=3
        )  # a slow download holds up only the tokens

    def version(self) -> str:
        """Catch up with the run. The result changes whenever the run does."""
        catalog = self._catalog
        if catalog.refresh() or not self._overview:
            rewards = [reward for group in catalog.summary.rewards.values() for reward in group]
            plots = {"Reward": _bars(rewards), "Tokens in an episode": _bars(catalog.lengths)}
            plots["Stop reason"] = catalog.summary.stop_reasons.most_common()
            low, high = min(rewards, default=0), max(rewards, default=0)
            self._overview = {"figures": figures(catalog.summary), "plots": plots}
            self._overview["curve"] = _curve(catalog) if catalog.run.is_training else []
            self._overview["share"] = lambda reward: round(100 * (reward - low) / (high - low or 1))
        return catalog.version

    def run(self, query: dict[str, str]) -> str:
        order = "step" if self._catalog.run.is_training else "group"
        chosen = {"q": "", "show": "all", "sort": order} | query
        version, page = self.version(), max(1, int(chosen.pop("page", 1)))
        found = self._catalog.find(chosen["q"], chosen["show"], chosen["sort"])
        return self._render(
            "run.html",
            **self._overview,
            version=version,
            chosen=chosen,
            filters=FILTERS,
            found=len(found),
            entries=found[(page - 1) * GROUPS_ON_A_PAGE :][:GROUPS_ON_A_PAGE],
            page=page,
            pages=max(1, math.ceil(len(found) / GROUPS_ON_A_PAGE)),
            link=lambda **changes: "/?" + urllib.parse.urlencode(chosen | changes),
        )

    def group(self, number: int) -> str:
        self.version()
        episodes = self._catalog.group(number)
        ranked = sorted(episodes, key=lambda one: (one.reward is None, -(one.reward or 0)))
        return self._render("group.html", first=episodes[0], episodes=ranked)

    def episode(self, number: int, sample: int, as_tokens: bool) -> str:
        self.version()
        one = self._catalog.group(number)[sample]
        tokens = list(self._tokens(one)) if as_tokens and one.prompt_ids is not None else None
        return self._render("episode.html", one=one, tokens=tokens)

    def _tokens(self, one: Trajectory) -> Iterator[tuple[int, str, float | None]]:
        """Each token's id, text and, if it was sampled, log-probability."""
        prompt_ids, ids, mask, logprobs = one.tokens()
        values = [None] * len(prompt_ids) + [
            value if bit else None for bit, value in zip(mask, logprobs, strict=False)
        ]
        # A character that spans several tokens is shown at its last one.
        backend, stream = self._tokenizer.result(), DecodeStream(skip_special_tokens=False)
        for token, value in zip(prompt_ids + ids, values, strict=False):
            text = f"{token} " if backend is None else stream.step(backend, token) or "·"
            yield token, printable(text).replace("\n", "↵\n"), value

    def _render(self, name: str, **values: Any) -> str:
        return self._templates.get_template(name).render(values)


def _backend(name: str | None) -> Any:
    """The run's tokenizer, or None where it cannot be had. Tokens then show as their ids."""
    try:
        return load_tokenizer(name).backend_tokenizer if name else None
    except InputError:
        return None


def _curve(catalog: Catalog) -> list[tuple[str, float]]:
    """The mean reward in each stretch of training, named by its first step."""
    scored = [entry for entry in catalog.entries.values() if entry.mean is not None]
    steps = list(dict.fromkeys(entry.model for entry in scored))
    size = math.ceil(len(steps) / _BARS)
    firsts = {step: steps[place - place % size] for place, step in enumerate(steps)}
    stretches = itertools.groupby(scored, lambda entry: firsts[entry.model])
    return [(step, statistics.fmean(one.mean or 0 for one in own)) for step, own in stretches]


def _bars(values: Sequence[float]) -> list[tuple[str, int]]:
    """A histogram's labels and counts. A few distinct values each get a bar."""
    if len(counts := Counter(values)) <= _BARS:
        return [(f"{value:,.4g}", count) for value, count in sorted(counts.items())]
    heights, edges = numpy.histogram(values, _BARS)
    label = "{:,.0f}".format if edges[1] - edges[0] >= 1 else "{:.3g}".format
    return [(f"{label(edges[n])} to {label(edges[n + 1])}", int(heights[n])) for n in range(_BARS)]
