"""API keys. They are read from the environment when needed, and kept in no object or message."""

import os


def json_headers(api_key_env: str) -> dict[str, str]:
    key = os.environ.get(api_key_env, "").strip()
    return {"Content-Type": "application/json"} | (
        {"Authorization": f"Bearer {key}"} if key else {}
    )


def without_key(text: str, api_key_env: str) -> str:
    """Some servers quote the key when they refuse it."""
    key = os.environ.get(api_key_env, "").strip()
    return text.replace(key, "[key]") if key else text
