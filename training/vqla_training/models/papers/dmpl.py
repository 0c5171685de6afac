"""DMPL (Zhang et al., 2024). The numbers are the paper's equations; docs/papers.md lists what it leaves open."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla_training.models.contract import QUESTION_TOKENS, TaskSpec
from vqla_training.models.papers.attention import Block, attend
from vqla_training.models.papers.base import BERT_EPS, PaperModel
from vqla_training.models.papers.config import PaperConfig
from vqla_training.models.papers.encoders import AcrossTokens, create_encoder
from vqla_training.models.papers.fused import FusedTransformer
from vqla_training.models.papers.fusions import Aff, Iaff
from vqla_training.models.papers.image_encoders import IMAGE_TOKENS

PROMPTS = 3
BOTTLENECK = 8


class VisualPrompter(nn.Module):
    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        width, narrow = config.channels, config.channels // BOTTLENECK
        self.image, self.prompts = Block(config), Block(config)
        self.downsample = nn.Sequential(nn.Linear(width, narrow), nn.Linear(narrow, width))
        self.smoothing = nn.Parameter(torch.tensor(float(IMAGE_TOKENS)))  # lambda; this leaves an even map as it is

    def forward(self, image: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor]:
        image, prompts = self.image(image), self.downsample(self.prompts(prompts))
        image = image * image.softmax(-2) * self.smoothing  # (1)
        return image + attend(image, prompts), attend(prompts, image)  # (2) and (4); (3)


class TextualPrompter(nn.Module):
    def __init__(self, config: PaperConfig, prompts: int) -> None:
        super().__init__()
        self.text, self.prompts = Block(config), Block(config)
        self.upsample = nn.Identity() if prompts == QUESTION_TOKENS else AcrossTokens(prompts, QUESTION_TOKENS)
        self.align_text, self.align_prompts = Aff(config), Aff(config)

    def forward(self, context: Tensor, text: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        text, prompts = self.text(text), self.prompts(prompts)
        upsampled = self.upsample(prompts)
        aligned = self.align_text(text, context)  # (6)
        context = self.align_prompts(upsampled, aligned)  # (7)
        return context, text + attend(aligned, text), upsampled + attend(context, prompts)  # (8); (9)


class Dmpl(PaperModel):
    """It sees through its first stage's backbone. A side that has no prompter has only self-attention."""

    heavy_modules = (
        *("image_encoder", "embeddings", "visual", "textual", "guided", "encoder"),
        *(f"prompter.{name}" for name in FusedTransformer.heavy_modules),
    )

    def __init__(self, config: PaperConfig, task: TaskSpec, pretrained: bool) -> None:
        super().__init__(config, task, pretrained=False)  # the first stage brings the backbone's weights
        width, rounds = config.channels, range(config.iterations)
        self.image_encoder.freeze()
        self.prompter = FusedTransformer(config, task, pretrained=False)
        del self.prompter.image_encoder
        self.prompter.freeze()
        self.has_visual, self.has_textual = config.prompters != "textual", config.prompters != "visual"
        self.visual = nn.ModuleList(VisualPrompter(config) if self.has_visual else Block(config) for _ in rounds)
        self.textual = nn.ModuleList(
            TextualPrompter(config, QUESTION_TOKENS if index else PROMPTS) if self.has_textual else Block(config)
            for index in rounds
        )
        self.guided = Block(config, guided=True)
        self.inner, self.outer = Iaff(config), Iaff(config)
        self.norm = nn.LayerNorm(width, eps=BERT_EPS)
        self.encoder = create_encoder(config, QUESTION_TOKENS, pretrained)

    def take_first_stage(self, trained: nn.Module) -> None:
        weights = trained.state_dict()
        self.prompter.load_state_dict(
            {key: value for key, value in weights.items() if not key.startswith("image_encoder.")}
        )
        self.image_encoder.load_state_dict(trained.get_submodule("image_encoder").state_dict())

    def encode(self, tokens: Tensor) -> list[Tensor]:
        text = self.embeddings.text(tokens)
        if not self.has_textual:
            text = nn.Sequential(*self.textual)(text)
        return [text, *self.prompter.encode(tokens)]

    def prompts(self, features: Tensor, parts: list[Tensor], allowed: Tensor) -> tuple[Tensor, Tensor]:
        """Box and label prompts for CAT-ViL's three likeliest answers, each scaled by that answer's chance."""
        first = self.prompter
        tokens = first.read(features, parts)
        probabilities = (first.classifier(first.encoder.pool(tokens)) + allowed).softmax(-1)
        probabilities, answers = probabilities.topk(min(PROMPTS, probabilities.shape[-1]))
        labels = F.embedding(answers, first.classifier.weight)
        support = (labels @ tokens.transpose(-1, -2)).softmax(-1)  # the tokens that speak for each answer
        boxes = first.box_features(support @ tokens)
        labels = labels * labels.shape[-1] ** 0.5  # a classifier's weights are about this much smaller than tokens
        missing = (0, 0, 0, PROMPTS - probabilities.shape[-1])
        return F.pad(boxes * probabilities[..., None], missing), F.pad(labels * probabilities[..., None], missing)

    def pool(self, features: Tensor, parts: list[Tensor], allowed: Tensor) -> Tensor:
        text, context = parts[0], self.embeddings.image(features)
        image, (boxes, labels) = context, self.prompts(features, parts[1:], allowed)
        for visual, textual in zip(self.visual, self.textual, strict=True):
            image, boxes = visual(image, boxes) if self.has_visual else (visual(image), boxes)  # (5)
            if self.has_textual:
                context, text, labels = textual(context, text, labels)  # (10)
        image = self.guided(image, self.guided.memory(text))
        fused = self.outer(image, self.inner(image, text))  # (11)
        if self.has_visual:
            fused = fused + boxes.mean(-2, keepdim=True)
        if self.has_textual:
            fused = fused + labels
        return self.encoder.pool(self.encoder(self.norm(fused).flatten(0, 1)).view(fused.shape))
