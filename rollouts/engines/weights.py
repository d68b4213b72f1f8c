"""Load a model, or a LoRA adapter with the model under it."""

import json
from pathlib import Path
from typing import Any

from tool_env.errors import InputError, describe, require


def adapter_config(name: str) -> dict[str, Any] | None:
    """PEFT's settings, if `name` is an adapter's folder."""
    file = Path(name, "adapter_config.json")
    return json.loads(file.read_bytes()) if file.is_file() else None


def has_fast_bfloat16(device: str) -> bool:
    """Without instructions of its own, bfloat16 is many times slower than float32."""
    import torch

    if device == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported())
    return not device.startswith("cuda") or torch.cuda.is_bf16_supported()


def load_model(name: str, device: str | None = None, dtype: str | None = None) -> Any:
    import torch
    import transformers

    if adapter_config(name):
        require("peft", extra="train", purpose="a LoRA adapter")
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    transformers.logging.disable_progress_bar()
    try:
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype or ("auto" if has_fast_bfloat16(device) else "float32")
        )
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"cannot load {name}: {describe(error).splitlines()[0]}") from None
    return model.to(device).eval()
