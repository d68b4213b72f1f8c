"""One scripted episode, which must come out the same through every interface."""

import json

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CODE = '''
from tool_env import reward, tool
from tool_env.tools import ToolUnavailableError

class Till:
    def __init__(self, task):
        self.total = 0

    @tool
    def ring_up(self, price: int) -> str:
        """Add a price to the bill."""
        if price < 0:
            raise ToolUnavailableError("the till is down")
        self.total += price
        return f"The bill is {self.total}." if price else "<|im_end|>"

@reward(weight=0.25)
def rung_up(args, messages):
    return args.state.total
'''


def ring_up(price):
    return f'<tool_call>{{"name": "ring_up", "arguments": {{"price": {price}}}}}</tool_call>'


QUESTION = "What do a tea at 2 and a bun at 3 cost?"
SCRIPT = [ring_up(2) + ring_up('"many"'), ring_up(3), "Final Answer: 5"]
ROLES = ["assistant", "tool", "tool", "assistant", "tool", "assistant"]
REWARD = 2.25


def write_project(folder, **rollout):
    folder.mkdir()
    config = {
        "data": {"eval_file": "train.jsonl", "group_size": 2, "batch_size": 1},
        "model": {"path": SMOL},
        "rollout": {"max_tokens": 128, **rollout},
        "rewards": {"accuracy": 1, "rung_up": 0.25},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    (folder / "train.jsonl").write_text(json.dumps({"question": QUESTION, "answer": "5"}))
    (folder / "env.py").write_text(CODE)
    return folder


def reply_to(prompt_ids, tokenizer, script=SCRIPT):
    """The ids of the script's next reply."""
    turn = tokenizer.decode(prompt_ids).count("<|im_start|>assistant") - 1
    return [*tokenizer.encode(script[turn], add_special_tokens=False), tokenizer.eos_token_id]


def expected(folder, script=SCRIPT):
    """The episode as the collector samples it."""
    from tool_env import load_project
    from tool_env.chat.vocabulary import load_tokenizer
    from tool_env.rollouts import Capacity, Collector, Completion

    class Engine:
        model, tokenizer, context_window, capacity = SMOL, load_tokenizer(SMOL), 8192, Capacity()

        async def generate(self, request):
            whole = reply_to(request.prompt_ids, self.tokenizer, script)
            ids = whole[: request.max_tokens]
            return Completion(ids, [-0.5] * len(ids), "stop" if ids == whole else "length")

        async def close(self):
            pass

    with Collector.from_project(load_project(folder), Engine()) as collector:
        return collector.episodes([0])[0]


def watch_gradients(trainer, gradients):
    """Keep, by each row's ids, the loss's gradient by each completion token's log-probability."""
    compute = trainer._get_per_token_logps_and_entropies

    def watched(model, ids, attention, count, **options):
        def keep(gradient):
            for row, real, values in zip(ids, attention.bool(), gradient, strict=True):
                gradients[tuple(row[real].tolist())] = values[real[-count:]].tolist()

        logprobs, *rest = compute(model, ids, attention, count, **options)
        if logprobs.requires_grad:
            logprobs.register_hook(keep)
        return logprobs, *rest

    trainer._get_per_token_logps_and_entropies = watched
