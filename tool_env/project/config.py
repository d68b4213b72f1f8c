"""The keys of config.yml, with their types and defaults."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, PositiveInt

from tool_env.errors import public_url
from tool_env.setups import Limits, Seconds
from tool_env.tools.mcp import server_label

AdvantageEstimator = Literal["grpo", "dr_grpo", "rloo"]


class Section(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    pass


class Data(Section, frozen=True):
    train_file: str = "train.jsonl"
    eval_file: str | None = None
    val_split: Annotated[float, Field(ge=0, lt=1)] | None = None
    system_prompt: str | None = None
    prompt_template: str | None = None
    group_size: Annotated[int, Field(ge=1, le=4096)] = 4
    batch_size: PositiveInt = 32


class Model(Section, frozen=True, coerce_numbers_to_str=True):
    path: str | None = None
    chat_template_kwargs: dict[str, Any] = Field(default_factory=dict)
    vllm: dict[str, Any] = Field(default_factory=dict)
    chat_options: dict[str, Any] = Field(default_factory=dict)
    qlora_rank: PositiveInt | None = None
    qlora_alpha: PositiveInt | None = None
    name: str | None = None
    description: str | None = None


class Sampling(Section, frozen=True):
    """How replies are sampled. The defaults sample from the model's own distribution."""

    max_tokens: PositiveInt = 2048
    """One reply's budget. It is cut to what the context has left."""
    temperature: Annotated[float, Field(ge=0)] = 1.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    top_k: Annotated[int, Field(ge=-1)] | None = None
    """None, 0 and -1 all mean off."""
    seed: int | None = None


class Rollout(Limits, Sampling, frozen=True):
    max_context_window: PositiveInt | None = None
    concurrency: PositiveInt | None = None
    server_wait: Annotated[float, Field(ge=0)] = 300
    request_timeout: Seconds | None = None
    user: str | None = None
    mcp_url: str | list[str] | None = None
    thinking_mode: Literal["disabled"] | None = None


class Wikipedia(Section, frozen=True):
    index: str | None = None
    api: str | None = None
    contact: str | None = None
    requests_per_minute: Annotated[float, Field(gt=0)] = 200
    read_page: bool = False
    cache: bool | str = True


class McpServer(Section, frozen=True, coerce_numbers_to_str=True):
    command: str | list[str] | None = None
    url: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        if isinstance(given, str):
            return {"url" if given.startswith(("http://", "https://")) else "command": given}
        return given


class Tools(Section, frozen=True):
    mcp: Annotated[
        list[McpServer],
        pydantic.BeforeValidator(lambda one: one if isinstance(one, list) else [one]),
    ] = Field(default_factory=list)
    wikipedia: Wikipedia | None = None


class Endpoint(Section, frozen=True):
    url: str
    model: str
    api_key_env: str = "OPENAI_API_KEY"
    options: dict[str, Any] = Field(default_factory=dict)


class Persona(Endpoint, frozen=True):
    description: str | None = None


class Algorithm(Section, frozen=True):
    drop_uniform_groups: bool = False
    adv_estimator: AdvantageEstimator = "grpo"
    loss_fn: Literal["ppo", "importance_sampling"] = "ppo"
    kl_penalty_coef: Annotated[float, Field(ge=0)] = 0.0


class Trainer(Section, frozen=True):
    num_epochs: PositiveInt = 1
    learning_rate: Annotated[float, Field(gt=0)] = 1e-4
    save_step: pydantic.NonNegativeInt = 0
    eval_step: pydantic.NonNegativeInt = 0
    micro_batch_size: PositiveInt = 1


class Config(Section, frozen=True):
    data: Data = Data()
    model: Model = Model()
    rollout: Rollout = Rollout()
    rewards: dict[str, float] | None = None
    judge: Endpoint | None = None
    persona: Persona | None = None
    tools: Tools = Tools()
    algorithm: Algorithm = Algorithm()
    trainer: Trainer = Trainer()
    labels: dict[str, Any] = Field(default_factory=dict)
    """The top-level keys `project_*`, `dataset_*` and `organization_id`."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _gather_labels(cls, given: dict[str, Any]) -> dict[str, Any]:
        labels = {
            key: value
            for key, value in given.items()
            if str(key).startswith(("project_", "dataset_")) or key == "organization_id"
        }
        # A section whose keys are all commented out reads as null.
        rest = {
            key: value
            for key, value in given.items()
            if key not in labels and (value is not None or key not in cls.model_fields)
        }
        return {"labels": labels, **rest}

    @pydantic.field_validator("rewards", mode="before")
    @classmethod
    def _names_alone_weigh_one(cls, given: object) -> object:
        names = isinstance(given, list) and all(isinstance(name, str) for name in given)
        return dict.fromkeys(given, 1.0) if names else given  # type: ignore[call-overload]

    @pydantic.model_validator(mode="after")
    def _one_thinking_switch(self) -> Self:
        if self.rollout.thinking_mode and self.model.chat_template_kwargs.get("enable_thinking"):
            raise ValueError("rollout.thinking_mode is disabled, but enable_thinking is true")
        return self

    def record(self) -> dict[str, Any]:
        """Every key with its value, as JSON. An address loses any password or query in it."""
        record = self.model_dump(mode="json")
        record["tools"]["mcp"] = [server_label(one.command, one.url) for one in self.mcp_servers]
        del record["rollout"]["mcp_url"]
        record["model"]["vllm"].pop("hf_token", None)
        addressed = [record["tools"]["wikipedia"], record["judge"], record["persona"]]
        for section, key in zip(addressed, ("api", "url", "url"), strict=True):
            if section and section[key]:
                section[key] = public_url(section[key])
        return record

    @property
    def mcp_servers(self) -> list[McpServer]:
        urls = self.rollout.mcp_url or []
        return self.tools.mcp + [
            McpServer(url=url) for url in ([urls] if isinstance(urls, str) else urls)
        ]

    @property
    def limits(self) -> dict[str, Any]:
        return self.rollout.model_dump(include=set(Limits.model_fields))

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.rollout.model_dump(include=set(Sampling.model_fields)))

    @property
    def chat_template_kwargs(self) -> dict[str, Any]:
        thinking = {"enable_thinking": False} if self.rollout.thinking_mode else {}
        return self.model.chat_template_kwargs | thinking

    @property
    def collector_settings(self) -> dict[str, Any]:
        return {
            **self.data.model_dump(include={"group_size", "batch_size"}),
            **self.algorithm.model_dump(include={"adv_estimator", "drop_uniform_groups"}),
            **self.rollout.model_dump(
                include={"max_context_window", "concurrency", "server_wait", "request_timeout"}
            ),
            "sampling": self.sampling,
            "chat_template_kwargs": self.chat_template_kwargs,
        }
