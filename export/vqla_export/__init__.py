"""Turns checkpoints into model files."""

import vqla.backends  # noqa: F401  (turns telemetry off before the quantiser loads ONNX Runtime)
