"""A project's config in the terms of TRL and PEFT. What they cannot honour is refused by name."""

import math
import os
from pathlib import Path
from typing import Any

from tool_env.errors import InputError, require
from tool_env.project import Project
from tool_env.rollouts.engines.in_process import vllm_has_a_device
from tool_env.rollouts.engines.weights import adapter_config, has_fast_bfloat16

DEFAULT_RANK = 32
_VLLM_KEYS = {
    "gpu_memory_utilization": "vllm_gpu_memory_utilization",
    "max_model_len": "vllm_max_model_length",
    "enable_sleep_mode": "vllm_enable_sleep_mode",
}


def check_trainable(project: Project) -> None:
    config = project.config
    data, algorithm, trainer = config.data, config.algorithm, config.trainer
    groups, episodes = len(project.tasks) * trainer.num_epochs, data.batch_size * data.group_size
    problems = {
        "model.path": (project.model is None and "is missing")
        or (adapter_config(project.model or "") and "is an adapter. Merge it into its model first"),
        "data.group_size": data.group_size < 2
        and "must be 2 or more, for a group to teach anything",
        "data.batch_size": data.batch_size > groups
        and f"is {data.batch_size}, and all the epochs have only {groups} groups",
        "rollout.temperature": not config.rollout.temperature and "must be above 0",
        "algorithm.loss_fn": algorithm.loss_fn != "ppo" and "must be ppo: TRL has no other here",
        "algorithm.drop_uniform_groups": algorithm.drop_uniform_groups
        and "must be false: TRL chooses each batch's tasks beforehand",
        "trainer.micro_batch_size": episodes % trainer.micro_batch_size
        and f"must divide a step's {episodes} episodes",
        "trainer.eval_step": trainer.eval_step
        and "eval" not in project.splits
        and "needs data.eval_file or data.val_split",
        **{
            f"model.vllm.{key}": f"is not one that TRL passes on: {', '.join(_VLLM_KEYS)}"
            for key in config.model.vllm.keys() - _VLLM_KEYS
        },
    }
    for key, problem in problems.items():
        if problem:
            raise InputError(f"{project.file.where(key)}: to train, `{key}` {problem}")
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise InputError(
            "`train` is one process. For several, give `Rollouts` to your own trainer."
        )


def steps_in_an_epoch(project: Project) -> int:
    return math.ceil(len(project.tasks) / project.config.data.batch_size)


def training_identity(project: Project) -> dict[str, Any]:
    """What a resume must not change, besides what a rollout's must not."""
    config = project.config
    return {
        "made by train": True,
        "the number of tasks": len(project.split("train").in_file),
        "model.path": project.model,
        "model.qlora_rank": config.model.qlora_rank,
        "model.qlora_alpha": config.model.qlora_alpha,
        "data.batch_size": config.data.batch_size,
        "algorithm.kl_penalty_coef": config.algorithm.kl_penalty_coef,
        "trainer.learning_rate": config.trainer.learning_rate,
    }


def trainer_arguments(project: Project, out: Path, server: str | None) -> dict[str, Any]:
    """The arguments of `GRPOTrainer` that say what to train, and how."""
    import peft
    import torch
    import transformers
    import trl

    config, cuda = project.config, torch.cuda.is_available()
    rollout, trainer, rank = config.rollout, config.trainer, config.model.qlora_rank or DEFAULT_RANK
    dtype = "bfloat16" if has_fast_bfloat16("cuda" if cuda else "cpu") else "float32"
    four_bit = None
    if cuda and config.model.qlora_rank:
        require("bitsandbytes", extra="train", purpose="`model.qlora_rank` on CUDA")
        four_bit = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    episodes = config.data.batch_size * config.data.group_size
    args = trl.GRPOConfig(
        str(out),
        model_init_kwargs={"dtype": dtype},
        bf16=dtype == "bfloat16",
        use_cpu=not cuda,
        seed=(rollout.seed or 0) % 2**32,
        num_generations=config.data.group_size,
        per_device_train_batch_size=trainer.micro_batch_size,
        gradient_accumulation_steps=episodes // trainer.micro_batch_size,
        num_train_epochs=1,  # the dataset holds every epoch, already shuffled
        shuffle_dataset=False,
        learning_rate=trainer.learning_rate,
        lr_scheduler_type="constant",
        beta=config.algorithm.kl_penalty_coef,
        loss_type="dr_grpo" if config.algorithm.adv_estimator == "dr_grpo" else "dapo",
        max_completion_length=rollout.max_tokens * rollout.max_turns,  # dr_grpo divides by it
        # Our advantages go in as the reward. Their mean is 0, so unscaled they come out the same.
        reward_weights=[1.0, 0.0],
        scale_rewards="none",
        temperature=rollout.temperature,
        save_steps=trainer.save_step or steps_in_an_epoch(project),
        logging_steps=1,
        disable_tqdm=True,
        report_to="none",
        **_vllm_arguments(project, server),
    )
    if not cuda:  # a CPU is short of time, not of memory. transformers 5.23 renamed the switch.
        args.gradient_checkpointing = args.activation_checkpointing = False
    alpha = config.model.qlora_alpha or 2 * rank
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM", r=rank, lora_alpha=alpha, target_modules="all-linear"
    )
    return {
        "model": project.model,
        "args": args,
        "peft_config": lora,
        "quantization_config": four_bit,
    }


def _vllm_arguments(project: Project, server: str | None) -> dict[str, Any]:
    if server is None and not vllm_has_a_device():
        return {}
    require("vllm", extra="vllm", purpose="training with --server")
    rollout = project.config.rollout
    # TRL corrects for the gap between vLLM's numbers and its own, which are after temperature and
    # over the whole vocabulary. A server's are before temperature; TRL's own vLLM's, after top-p.
    unfiltered = rollout.top_p == 1 and (rollout.top_k or 0) <= 0
    return {
        "use_vllm": True,
        "vllm_mode": "server" if server else "colocate",
        "vllm_server_base_url": server,
        "vllm_max_model_length": rollout.max_context_window,
        "vllm_importance_sampling_correction": rollout.temperature == 1 if server else unfiltered,
        "vllm_importance_sampling_mode": "token_truncate",  # a long episode's product would vanish
        **{_VLLM_KEYS[key]: value for key, value in project.config.model.vllm.items()},
    }
