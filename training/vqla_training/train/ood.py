"""Fits the out-of-distribution head, which tells surgery from other images, without changing any answer."""

from collections.abc import Iterable, Sequence
from itertools import islice

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.imaging.drawings import Clip
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.appearance import change_appearance
from vqla_training.data.augment import Augmentation, Augmenter
from vqla_training.data.not_surgery import not_surgery
from vqla_training.data.scenes import Scene
from vqla_training.data.views import ScopeView
from vqla_training.models.contract import OOD_CHANNELS

IMAGES = 2000  # of each kind
VIEW_IMAGES = 500  # likewise, from real views
STEPS, BATCH = 1000, 64
SURGERY_ODDS = 2.0  # blanking an operation is a little worse than answering about a room


class OodFit:
    """The features of many augmented images, on which the head can be fitted with any operation left out."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        surgery: Sequence[Sequence[Scene]],
        photographs: Sequence[np.ndarray],
        views: Sequence[ScopeView] = (),
    ) -> None:
        """`surgery` has the scenes of each data set."""
        self._checkpoint, rng, spec = checkpoint, np.random.default_rng(0), checkpoint.description.input_spec
        # Other sites' colours lie further out than augmentation's for the tools, and their views may hold no tool.
        settings = Augmentation(colour=0, paste=0.2, background=0.3, overlay=0.15, scope=0.2)
        augmenters, of_views = [Augmenter(settings, scenes) for scenes in surgery], Augmenter(settings)

        clip = Clip()

        def inside(number: int) -> np.ndarray:
            scenes, augment = surgery[number % len(surgery)], augmenters[number % len(surgery)]
            return change_appearance(
                augment(scenes[int(rng.integers(len(scenes)))], rng).image, rng.uniform(0.3, 1.8), rng
            )

        def drawing(number: int) -> np.ndarray:
            """The demo's clips show nobody, and written video of them is judged by a bundled model."""
            image = cv2.resize(clip.draw(11 * number)[0], (spec.width, spec.height))
            return change_appearance(of_views(Scene.empty(image), rng).image, rng.uniform(0, 0.5), rng)

        def outside(_: int) -> np.ndarray:
            scene = Scene.empty(not_surgery(photographs, (spec.width, spec.height), rng))
            return change_appearance(Augmenter(settings, movable=False)(scene, rng).image, rng.uniform(0, 1), rng)

        groups = [[view for view in views if view.is_inside == wanted] for wanted in (True, False)]
        drawn = [group[number % len(group)] for group in groups if group for number in range(VIEW_IMAGES)]
        real = (change_appearance(of_views(Scene.empty(it.image), rng).image, rng.uniform(0, 1), rng) for it in drawn)
        sources = [
            map(inside, range(IMAGES - IMAGES // 50)),
            map(drawing, range(IMAGES // 50)),
            map(outside, range(IMAGES)),
            real,
        ]
        self._maps = torch.cat([batch for images in sources for batch in self._features(images)])
        self._is_surgery = torch.tensor([1.0] * IMAGES + [0.0] * IMAGES + [view.is_inside for view in drawn])
        self._videos = [None] * 2 * IMAGES + [view.video for view in drawn]

    def fit(self, left_out: str = "") -> None:
        """Set the checkpoint's head. `left_out` is a video of the views."""
        maps, usable = self._maps, torch.tensor([at for at, video in enumerate(self._videos) if video != left_out])
        torch.manual_seed(0)
        first, second = nn.Linear(maps.shape[-1], OOD_CHANNELS), nn.Linear(OOD_CHANNELS, 1)
        sample = maps[usable[::16]].float()
        mean, spread = sample.mean((0, 1)), sample.std((0, 1)) + 1e-3
        optimizer = torch.optim.AdamW([*first.parameters(), *second.parameters()], weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=STEPS)
        for batch in usable[torch.randint(len(usable), (STEPS, BATCH))]:
            logits = second(first(F.dropout((maps[batch].float() - mean) / spread, 0.1)).relu().mean(1))[:, 0]
            optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(logits, 0.005 + 0.99 * self._is_surgery[batch]).backward()
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            first.weight /= spread
            first.bias.sub_(first.weight @ mean)
            second.bias.add_(np.log(SURGERY_ODDS))
        self._checkpoint.model.set_ood_head(first, second)

    @torch.no_grad()
    def _features(self, images: Iterable[np.ndarray]) -> list[Tensor]:
        """Batches of [N, cells, C]."""
        wrapper, source, maps = self._checkpoint.training_wrapper().eval(), iter(images), []
        while batch := list(islice(source, 8)):
            features = wrapper.model.encode_image(wrapper.normalise(torch.from_numpy(np.stack(batch))))
            maps.append(wrapper.model.ood_features(features).half())
        return maps
