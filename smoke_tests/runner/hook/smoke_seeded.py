"""vLLM imports this in each worker, as its `--worker-extension-cls`, before it loads the model.

That registers the load format `seeded`, for a miniature whose weights transformers cannot make.
"""

import json
import sys
from pathlib import Path
from typing import Any

from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader


class Extension:
    """It adds nothing to the worker."""


class SeededLoader(DummyModelLoader):  # type: ignore[misc]
    def load_weights(self, model: Any, model_config: Any) -> None:
        sys.path.append(str(Path(__file__).parents[2]))
        from runner.miniatures.seeding import seed_vllm_model

        seed_vllm_model(model, json.loads(Path(model_config.model, "gains.json").read_bytes()))


register_model_loader("seeded")(SeededLoader)
