"""The transformers that read the fused tokens, [N, T, W], and pool them."""

from torch import Tensor, nn

from vqla_training.models.backbones import create_backbone
from vqla_training.models.papers.attention import MultiHead, Residual
from vqla_training.models.papers.base import BERT_EPS
from vqla_training.models.papers.config import PaperConfig


class VisionTransformer(nn.Module):
    """The blocks of ViT or DeiT, with no class token, positions or padding mask."""

    def __init__(self, config: PaperConfig, pretrained: bool) -> None:
        super().__init__()
        whole = create_backbone(
            config.encoder,
            pretrained,
            embed_dim=config.channels,
            depth=config.layers,
            num_heads=config.encoder_heads,
            mlp_ratio=config.feed_forward / config.channels,
        )
        self.blocks, self.norm = whole.blocks, whole.norm

    def forward(self, tokens: Tensor, padding: Tensor | None = None) -> Tensor:
        return self.norm(self.blocks(tokens))

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens.mean(-2)


class AcrossTokens(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.transpose(-1, -2)).transpose(-1, -2)


class BertLayer(nn.Module):
    """VisualBERT's layer. ResMLP's also mixes across tokens, and its feed-forward network is no wider than it."""

    def __init__(self, config: PaperConfig, tokens: int) -> None:
        super().__init__()
        width, is_resmlp = config.channels, config.encoder == "resmlp"
        hidden = width if is_resmlp else config.feed_forward

        def residual(layer: nn.Module) -> Residual:
            return Residual(layer, nn.LayerNorm(width, eps=BERT_EPS), config.dropout)

        self.attention = residual(MultiHead(width, config.encoder_heads))
        self.across_tokens = residual(AcrossTokens(tokens, tokens)) if is_resmlp else nn.Identity()
        self.feed_forward = residual(nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)))

    def forward(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        return self.feed_forward(self.across_tokens(self.attention(tokens, bias=bias)))


class Bert(nn.Module):
    def __init__(self, config: PaperConfig, tokens: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(BertLayer(config, tokens) for _ in range(config.layers))
        self.pooler = nn.Linear(config.channels, config.channels)

    def forward(self, tokens: Tensor, padding: Tensor | None = None) -> Tensor:
        """`padding` [N, T] is 1 for tokens that must not be attended to."""
        bias = None if padding is None else -1e4 * padding[:, None, None]
        for layer in self.layers:
            tokens = layer(tokens, bias)
        return tokens

    def pool(self, tokens: Tensor) -> Tensor:
        return self.pooler(tokens[..., 0, :]).tanh()


def create_encoder(config: PaperConfig, tokens: int, pretrained: bool) -> Bert | VisionTransformer:
    return Bert(config, tokens) if config.encoder in ("bert", "resmlp") else VisionTransformer(config, pretrained)
