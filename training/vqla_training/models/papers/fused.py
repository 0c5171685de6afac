"""Co-attention or none, a fusion, a transformer: VisualBERT, its ResMLP, GVLE-LViT, VQA-DeiT and CAT-ViL."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn
from torch.nn import functional as F

from vqla_training.models.contract import PAD_TOKEN, TaskSpec
from vqla_training.models.papers.attention import CoAttention
from vqla_training.models.papers.base import BERT_EPS, PaperModel
from vqla_training.models.papers.config import PaperConfig
from vqla_training.models.papers.encoders import create_encoder
from vqla_training.models.papers.fusions import FUSIONS, Gvle
from vqla_training.models.papers.image_encoders import IMAGE_TOKENS


class FusedTransformer(PaperModel):
    heavy_modules = ("image_encoder", "embeddings", "co_attention", "fusion", "folded_image", "encoder")

    def __init__(self, config: PaperConfig, task: TaskSpec, pretrained: bool) -> None:
        super().__init__(config, task, pretrained)
        self.co_attention = CoAttention(config)
        self.fusion = FUSIONS[config.fusion](config)
        self.norm, self.dropout = nn.LayerNorm(config.channels, eps=BERT_EPS), nn.Dropout(config.dropout)
        self.encoder = create_encoder(config, self.fusion.tokens, pretrained)
        self.folded_image: nn.Linear | None = None

    def encode(self, tokens: Tensor) -> list[Tensor]:
        text, *memory = self.co_attention.encode(self.embeddings.text(tokens))
        return [self.fusion.from_text(text), F.pad((tokens == PAD_TOKEN).float(), (0, IMAGE_TOKENS)), *memory]

    def read(self, features: Tensor, parts: list[Tensor]) -> Tensor:
        """The transformer's output, [B, Q, T, W]."""
        text, padding, *memory = parts
        if self.folded_image is None:
            image = self.fusion.from_image(self.co_attention(self.embeddings.image(features), memory))
        else:
            image = self.folded_image(features.flatten(1)).tanh().view(features.shape[0], 1, IMAGE_TOKENS, -1)
        fused = self.dropout(self.norm(self.fusion(text, image)))
        # Only concatenation leaves the padding in tokens of its own.
        masked = padding.expand(fused.shape[:3]).flatten(0, 1) if self.config.fusion == "concat" else None
        return self.encoder(fused.flatten(0, 1), masked).view(fused.shape)

    def pool(self, features: Tensor, parts: list[Tensor], allowed: Tensor) -> Tensor:
        return self.encoder.pool(self.read(features, parts))

    @contextmanager
    def folded(self) -> Iterator[None]:
        if isinstance(self.fusion, Gvle) and not self.config.co_attention:
            self.folded_image = self.fusion.after(self.embeddings.projection)
        try:
            yield
        finally:
            self.folded_image = None
