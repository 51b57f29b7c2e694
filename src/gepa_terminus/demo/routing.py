"""Points litellm at a server of the demo's own."""

import os
from contextlib import AbstractContextManager
from unittest import mock


def openai_names_served_at(url: str, key: str) -> AbstractContextManager[object]:
    """Within the block, every `openai/...` name goes to `url`, in this process and its trials."""
    settings = {"OPENAI_API_BASE": url, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": key}
    return mock.patch.dict(os.environ, settings, LITELLM_LOCAL_MODEL_COST_MAP="True")
