"""A model with everything around it that defines a result. Export traces this, and scoring runs it."""

from collections.abc import Sequence

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.model.metadata import Description
from vqla_training.data.batches import Batch
from vqla_training.models.contract import Model
from vqla_training.models.signal import samples_of, signal

FORBIDDEN = -1e4  # as a logit: impossible, yet finite in FP16


class TrainingWrapper(nn.Module):
    """A model and the questions that it is trained on. Calling it gives the training loss."""

    def __init__(self, model: Model, description: Description, tokens: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.model, self.screens = model, description.screens
        trained = [[answer in question.answers for answer in description.answers] for question in description.questions]
        self.allowed = nn.Buffer(torch.where(torch.tensor(trained), 0.0, FORBIDDEN), persistent=False)
        self.tokens = nn.Buffer(torch.tensor(tokens), persistent=False)
        self.mean = nn.Buffer(torch.tensor(IMAGENET_DEFAULT_MEAN).view(3, 1, 1) * 255, persistent=False)
        self.scale = nn.Buffer(1 / torch.tensor(IMAGENET_DEFAULT_STD).view(3, 1, 1) / 255, persistent=False)

    def normalise(self, images: Tensor) -> Tensor:
        """[B, h, w, 3] in 0..255 to [B, 3, h, w], in one pass over the pixels."""
        scale, offset = self.scale[None], -self.mean[None] * self.scale
        if affine := self.model.photometric_normalisation(
            samples_of(images)[:, ::2, ::2].permute(0, 3, 1, 2) * scale + offset
        ):
            scale, offset = scale * affine[0], offset * affine[0] + affine[1]
        # Runtimes are slow along an axis of three colours, and fast along a whole row.
        scale, offset = (part.flatten(1).repeat(1, images.shape[2])[:, None] for part in (scale, offset))
        return (images.flatten(2).float() * scale + offset).view(images.shape).permute(0, 3, 1, 2)

    def forward(self, batch: Batch) -> Tensor:
        features = batch.features if batch.images is None else self.model.encode_image(self.normalise(batch.images))
        encoded, allowed = (
            table if batch.rows is None else F.embedding(batch.rows, table)
            for table in (self.model.encode_questions(self.tokens), self.allowed)
        )
        prediction = self.model.answer(features, encoded, allowed)
        with torch.autocast(allowed.device.type, enabled=False):
            return self.model.loss(prediction, batch.targets)


class InferenceWrapper(nn.Module):
    """The model file's graph: an image and rows of the question table in; its outputs out."""

    def __init__(self, wrapper: TrainingWrapper, for_cpus: bool = False) -> None:
        """CPUs save a pass over the image by sampling its bytes, which TensorRT can only convert."""
        super().__init__()
        self.wrapper, self._for_cpus = wrapper, for_cpus
        self.eval()
        with torch.no_grad():
            self.table = nn.Buffer(wrapper.model.encode_questions(wrapper.tokens))

    def forward(self, image: Tensor, questions: Tensor, features: Tensor | None = None) -> tuple[Tensor, ...]:
        """`features` is the image's frozen features, if they are at hand."""
        model, image = self.wrapper.model, (image if self._for_cpus else image.float())[None]
        encoded, allowed = (rows.index_select(0, questions) for rows in (self.table, self.wrapper.allowed))
        image_features = model.encode_image(self.wrapper.normalise(image)) if features is None else features[None]
        prediction = model.answer(image_features, encoded, allowed)
        outputs = prediction.logits[0].softmax(-1), prediction.boxes[0].clamp(0, 1), signal(image, prediction.surgery)
        listed = () if prediction.detections is None else (prediction.detections[0],)
        screened = (prediction.overlay[0].sigmoid(),) if self.wrapper.screens and prediction.overlay is not None else ()
        return *outputs, *listed, *screened
