"""The two ways in which the papers' models see a frame: as 25 tokens, of a grid or of detected regions."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import get_model, get_model_weights

from vqla._util.text import first_line
from vqla.errors import VqlaError
from vqla_training.models.backbones import create_backbone
from vqla_training.models.papers.config import PaperConfig

GRID = 5
IMAGE_TOKENS = GRID * GRID  # as many as a question has, which most of the fusions need


class Freezable(nn.Module):
    frozen = False

    def freeze(self) -> None:
        self.frozen = True
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)  # or its norms' statistics would drift


class Grid(Freezable):
    def __init__(self, config: PaperConfig, pretrained: bool) -> None:
        super().__init__()
        self.backbone = create_backbone(config.backbone, pretrained, num_classes=0, global_pool="").eval()
        with torch.no_grad():
            _, self.features, rows, columns = self.backbone(torch.zeros(1, 3, config.height, config.width)).shape
        # ONNX has no adaptive pooling for sizes that do not divide, but pooling is only a matrix.
        pooling = F.adaptive_avg_pool2d(torch.eye(rows * columns).view(-1, rows, columns), GRID)
        self.pooling = nn.Buffer(pooling.flatten(1).T.contiguous(), persistent=False)
        self.freeze() if config.freeze_backbone else self.train()

    def forward(self, frames: Tensor) -> Tensor:
        return self.pooling @ self.backbone(frames).flatten(2).transpose(1, 2)


class Regions(Freezable):
    """Faster R-CNN's features of its 25 surest detections."""

    def __init__(self, config: PaperConfig, pretrained: bool) -> None:
        super().__init__()
        name, _, weights = config.detector.partition(".")
        try:
            self.detector = get_model(
                name,
                weights_backbone=None,
                min_size=min(config.height, config.width),
                max_size=max(config.height, config.width),
                image_mean=[0.0] * 3,  # frames come normalised
                image_std=[1.0] * 3,
                rpn_score_thresh=0.0,  # it was not trained on instruments, so it is sure of nothing
                box_score_thresh=0.0,
                box_detections_per_img=IMAGE_TOKENS,
                rpn_post_nms_top_n_test=4 * IMAGE_TOKENS,
            )
            if pretrained and weights:
                self.detector.load_state_dict(get_model_weights(name)[weights].get_state_dict())
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise VqlaError(
                f"cannot load {config.detector} from torchvision ({first_line(error)}); check the name and network"
            ) from None
        self.features = self.detector.roi_heads.box_predictor.cls_score.in_features
        self.freeze()

    def forward(self, frames: Tensor) -> Tensor:
        detector, heads = self.detector, self.detector.roi_heads
        with torch.autocast(frames.device.type, enabled=False):
            images, _ = detector.transform(list(frames))
            maps = detector.backbone(images.tensors)
            detections, _ = heads(maps, detector.rpn(images, maps)[0], images.image_sizes)
            boxes = [found["boxes"] for found in detections]
            features = heads.box_head(heads.box_roi_pool(maps, boxes, images.image_sizes))
        by_frame = features.split([len(own) for own in boxes])
        return torch.stack([F.pad(own, (0, 0, 0, IMAGE_TOKENS - len(own))) for own in by_frame])


IMAGE_ENCODERS = {"grid": Grid, "regions": Regions}
