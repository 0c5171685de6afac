"""GVLE-LViT (Bai et al., "Surgical-VQLA", 2023), computing what the authors' released code computes.

Submodules are named as in their checkpoints.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.picture import PictureSpec
from vqla_training.data.batches import UNKNOWN, Targets
from vqla_training.geometry import generalized_iou
from vqla_training.models.backbones import create_backbone
from vqla_training.models.contract import QUESTION_TOKENS, Model, Prediction, Vocabulary

GRID = 5  # the picture is pooled to as many tokens as a question has
BERT_POSITIONS = 512


@dataclass(frozen=True)
class Config:
    backbone: str = "resnet18.tv_in1k"
    transformer: str = "vit_base_patch16_224.augreg2_in21k_ft_in1k"
    freeze_backbone: bool = True
    height: int = 300
    width: int = 256


class GvleLvit(Model):
    presets: ClassVar = {
        "full": Config(),
        "tiny": Config("test_resnet", "test_vit", freeze_backbone=False, height=192, width=160),
    }
    pretrained_modules = ("backbone", "vit")
    heavy_modules = ("backbone", "embeddings", "vit")

    def __init__(self, config: Config, vocabulary: Vocabulary, pretrained: bool) -> None:
        super().__init__()
        self.config, self.not_visible = config, vocabulary.not_visible
        self.picture = PictureSpec(config.height, config.width, "antialias")
        self.backbone = create_backbone(config.backbone, pretrained, num_classes=0, global_pool="")
        self.backbone.requires_grad_(not config.freeze_backbone).eval()
        vit = create_backbone(config.transformer, pretrained)
        self.vit = nn.ModuleDict({"blocks": vit.blocks, "norm": vit.norm})
        width = vit.embed_dim
        self.embeddings = GatedEmbeddings(vocabulary.tokens, self.backbone.num_features, width)
        self.classifier = nn.Linear(width, vocabulary.answers)
        self.bbox_embed = BoxHead(width)
        with torch.no_grad():
            rows, columns = self.backbone(torch.zeros(1, 3, config.height, config.width)).shape[2:]
        # ONNX has no adaptive pooling for sizes that do not divide, but pooling is only a matrix.
        pooling = F.adaptive_avg_pool2d(torch.eye(rows * columns).view(-1, rows, columns), GRID)
        self.pooling = nn.Buffer(pooling.flatten(1).T.contiguous(), persistent=False)
        self.train()

    def train(self, mode: bool = True) -> "GvleLvit":
        super().train(mode)
        if self.config.freeze_backbone:
            self.backbone.eval()
        return self

    def encode_questions(self, tokens: Tensor) -> Tensor:
        return self.embeddings.encode_text(tokens)

    def visual_tokens(self, frames: Tensor) -> Tensor:
        return self.pooling @ self.backbone(frames).flatten(2).transpose(1, 2)  # [B, 25, 512]

    def forward(self, frames: Tensor, encoded: Tensor, allowed: Tensor) -> Prediction:
        fused = self.embeddings(self.visual_tokens(frames), encoded)  # [B * Q, 25, width]
        pooled = self.vit["norm"](self.vit["blocks"](fused)).mean(1).unflatten(0, (frames.shape[0], -1))
        centres, sizes = self.bbox_embed(pooled).float().chunk(2, dim=-1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)
        return Prediction(self.classifier(pooled).float() + allowed, boxes)

    def loss(self, prediction: Prediction, targets: Targets) -> Tensor:
        """Cross-entropy + L1 + GIoU, against the nearest tool where several are in view."""
        errors = (_centre_and_size(prediction.boxes)[:, :, None] - _centre_and_size(targets.boxes)).abs().sum(-1)
        errors = errors + 1 - generalized_iou(prediction.boxes[:, :, None], targets.boxes)
        box, chosen = errors.masked_fill(~targets.has_box, torch.inf).min(-1)
        answers = targets.answers.gather(2, chosen[..., None])[..., 0]
        if self.not_visible is not None:
            answers = answers.masked_fill(targets.absent, self.not_visible)
        answer = F.cross_entropy(prediction.logits.flatten(0, 1), answers.flatten(), reduction="sum")
        present = targets.has_box.any(-1)
        return answer / (answers != UNKNOWN).sum().clamp(min=1) + box[present].sum() / present.sum().clamp(min=1)

    @contextmanager
    def folded(self) -> Iterator[None]:
        self.embeddings.folded = self.embeddings.fold()
        try:
            yield
        finally:
            self.embeddings.folded = None


class GatedEmbeddings(nn.Module):
    def __init__(self, tokens: int, features: int, width: int) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(tokens, width)
        self.position_embeddings = nn.Embedding(BERT_POSITIONS, width)
        self.token_type_embeddings = nn.Embedding(2, width)
        self.visual_position_embeddings = nn.Embedding(BERT_POSITIONS, width)
        self.visual_token_type_embeddings = nn.Embedding(2, width)
        self.visual_projection = nn.Linear(features, width)
        size = QUESTION_TOKENS * width
        shapes = {
            "weights_hidden1": (size, size),
            "weights_hidden2": (size, size),
            "weight_sigmoid": (2 * size,),
        }
        self.gated_linear = nn.ParameterDict(
            {name: torch.empty(shape).uniform_(-(size**-0.5), size**-0.5) for name, shape in shapes.items()}
        )
        self.LayerNorm = nn.LayerNorm(width, eps=1e-12)
        self.folded: nn.Linear | None = None

    def encode_text(self, tokens: Tensor) -> Tensor:
        """The text half, followed by its share of the gate."""
        embedded = self.word_embeddings(tokens) + self.position_embeddings.weight[:QUESTION_TOKENS]
        embedded = embedded + self.token_type_embeddings.weight[0]
        text = torch.tanh(F.linear(embedded.flatten(1), self.gated_linear["weights_hidden1"]))
        return torch.cat([text, text @ self.gated_linear["weight_sigmoid"].chunk(2)[0][:, None]], dim=1)

    def forward(self, visual_tokens: Tensor, encoded: Tensor) -> Tensor:
        if self.folded is None:
            embedded = self.visual_projection(visual_tokens) + self._visual_offset()
            image = F.linear(embedded.flatten(1), self.gated_linear["weights_hidden2"])
        else:
            image = self.folded(visual_tokens.flatten(1))
        image = torch.tanh(image)[:, None]  # [B, 1, 25 * width]
        text, text_share = encoded[:, :-1], encoded[:, -1:]
        image_share = (image * self.gated_linear["weight_sigmoid"].chunk(2)[1]).sum(-1, keepdim=True)
        gate = torch.sigmoid(text_share + image_share)
        fused = gate * text + (1 - gate) * image
        return self.LayerNorm(fused.reshape(-1, QUESTION_TOKENS, self.visual_projection.out_features))

    @torch.no_grad()
    def fold(self) -> nn.Linear:
        """The projection and the image's matrix are both linear, so one smaller matrix does both."""
        matrix = self.gated_linear["weights_hidden2"].unflatten(1, (QUESTION_TOKENS, -1))
        weight = (matrix @ self.visual_projection.weight).flatten(1)
        folded = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        folded.weight = nn.Parameter(weight)
        folded.bias = nn.Parameter(matrix.sum(1) @ (self.visual_projection.bias + self._visual_offset()))
        return folded

    def _visual_offset(self) -> Tensor:
        return self.visual_position_embeddings.weight[0] + self.visual_token_type_embeddings.weight[1]


class BoxHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, outputs) for outputs in (width, width, 4))

    def forward(self, pooled: Tensor) -> Tensor:
        first, second, third = self.layers
        return third(second(first(pooled).relu()).relu()).sigmoid()


def _centre_and_size(boxes: Tensor) -> Tensor:
    low, high = boxes.chunk(2, dim=-1)
    return torch.cat([(low + high) / 2, high - low], dim=-1)
