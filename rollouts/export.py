"""A run as parquet, or its best episodes as data for supervised fine-tuning."""

import itertools
from pathlib import Path
from typing import Any

import msgspec

from tool_env.chat.messages import as_json
from tool_env.chat.parser import with_calls_as_text
from tool_env.drafts import drafted
from tool_env.errors import InputError
from tool_env.rollouts.card import features
from tool_env.rollouts.run import Run
from tool_env.rollouts.trajectory import Trajectory

_ROWS_AT_ONCE = 2000


def export_parquet(run: Run, out: Path) -> int:
    """The columns are the run's own. Free-form values are JSON text, which keeps them exact."""
    import pyarrow
    import pyarrow.parquet

    def arrow_type(feature: dict[str, Any]) -> Any:
        if isinstance(item := feature.get("list"), list):
            return pyarrow.list_(pyarrow.struct([(one["name"], arrow_type(one)) for one in item]))
        kind = pyarrow.type_for_alias((item or feature["dtype"]).replace("json", "string"))
        return pyarrow.list_(kind) if item else kind

    def value(trajectory: Trajectory, feature: dict[str, Any]) -> Any:
        own = getattr(trajectory, feature["name"])
        if "json" in feature.values():
            return msgspec.json.encode(own).decode()
        return msgspec.to_builtins(own) if feature["name"] == "turns" else own

    columns = features()
    schema = pyarrow.schema(
        [
            (one["name"], pyarrow.string() if "json" in one.values() else arrow_type(one))
            for one in columns
        ]
    )
    episodes, count = iter(run), 0
    with (
        drafted(out) as draft,
        pyarrow.parquet.ParquetWriter(draft, schema, compression="zstd") as file,
    ):
        while rows := list(itertools.islice(episodes, _ROWS_AT_ONCE)):
            file.write_table(
                pyarrow.table([[value(row, one) for row in rows] for one in columns], schema)
            )
            count += len(rows)
    return count


def export_sft(run: Run, out: Path, min_reward: float | None = None) -> int:
    """Each group's best episode that reached its own end, if its reward is high enough."""
    policy = run.record["config"]["rollout"]["termination_policy"]
    count = 0
    with drafted(out) as draft, draft.open("wb") as file:
        for group in run.groups():
            good = [
                one
                for one in group
                if one.reward is not None
                and (one.reward > 0 if min_reward is None else one.reward >= min_reward)
                and one.stop_reason in ("answered", policy)
            ]
            if good:
                # Among equals, the one with the fewest failed calls is the better example.
                best = max(
                    good, key=lambda one: (one.reward, -sum(turn.errors for turn in one.turns))
                )
                file.write(msgspec.json.encode(_example(best)) + b"\n")
                count += 1
        if not count:
            raise InputError(f"{run.folder}: no finished episode has a high enough reward")
    return count


def _example(best: Trajectory) -> dict[str, Any]:
    """Every row has the same shape, since `datasets` takes the shape from the first 10 MB."""
    return {
        "messages": [with_calls_as_text(one) for one in best.messages[: best.replies[-1] + 1]],
        "tools": as_json(best.tools),
        "group": best.group,
        "reward": best.reward,
    }
