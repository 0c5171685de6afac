"""A checkpoint made fast for inference in FP16. It runs on any device, so it is tested without a GPU."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from vqla.errors import VqlaError
from vqla_training.checkpoint import Checkpoint
from vqla_training.models.wrappers import InferenceWrapper


class HalfInference:
    """`InferenceWrapper`, with the heavy modules in FP16 and their batch norms folded in. It uses the model up."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self._inference = InferenceWrapper(checkpoint.training_wrapper().to(device))
        model: Any = checkpoint.model
        self._folding = ExitStack()
        self._folding.enter_context(model.folded())
        self._fold_norms(checkpoint)
        for module in model.heavy_layers():
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.half()
        model.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def __call__(self, image: Tensor, questions: Tensor) -> tuple[Tensor, ...]:
        # Casts that autocast keeps would outlive a captured graph's memory.
        with torch.autocast(image.device.type, torch.float16, cache_enabled=False):
            return self._inference(image, questions)

    @torch.no_grad()
    def _fold_norms(self, checkpoint: Checkpoint) -> None:
        """One run shows which convolution feeds each norm, whatever the backbone's structure."""
        made: list[tuple[nn.Conv2d, Tensor]] = []
        pairs: list[tuple[nn.Conv2d, Any]] = []

        def watch(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
            if isinstance(module, nn.Conv2d):
                made.append((module, output))
            elif isinstance(module, nn.BatchNorm2d) and made and inputs[0] is made[-1][1]:
                pairs.append((made[-1][0], module))

        spec, device = checkpoint.description.input_spec, self._inference.table.device
        image = torch.zeros(spec.height, spec.width, 3, dtype=torch.uint8, device=device)
        image[: spec.height // 2, : spec.width // 3] = 200
        rows = torch.zeros(1, dtype=torch.int32, device=device)
        with ExitStack() as hooks:
            for module in checkpoint.model.heavy_layers():
                hooks.enter_context(module.register_forward_hook(watch))
            before = self._inference(image, rows)
        for conv, norm in pairs:
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight,
                conv.bias,
                norm.running_mean,
                norm.running_var,
                norm.eps,
                norm.weight,
                norm.bias,
            )
            norm.forward = getattr(norm, "act", nn.Identity()).forward  # timm's norms end in the activation
        # Folding is wrong where something other than its norm also reads a convolution.
        if not torch.allclose(self._inference(image, rows)[0], before[0], atol=0.02):
            raise VqlaError("this backbone's norms cannot be folded; export it with --fp16 and run that file")
