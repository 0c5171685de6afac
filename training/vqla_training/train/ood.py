"""Fits the out-of-distribution head, which tells surgery from other images, without changing any answer."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla_training.checkpoint import Checkpoint
from vqla_training.data.appearance import change_appearance
from vqla_training.data.augment import Augmentation, Augmenter
from vqla_training.data.not_surgery import not_surgery
from vqla_training.data.scenes import Scene
from vqla_training.models.contract import OOD_CHANNELS

IMAGES = 2000  # of each kind
STEPS, BATCH = 1000, 64
SURGERY_ODDS = 12.0  # blanking an operation is worse than answering about a room


def fit_ood_head(checkpoint: Checkpoint, surgery: Sequence[Sequence[Scene]], photographs: Sequence[np.ndarray]) -> None:
    """`surgery` has the scenes of each data set."""
    rng, spec = np.random.default_rng(0), checkpoint.description.input_spec
    # Other sites' colours lie further out than augmentation's for the tools, and their views may hold no tool.
    augmenters = [Augmenter(Augmentation(colour=0, paste=0.2, background=0.2), scenes) for scenes in surgery]

    def inside(number: int) -> np.ndarray:
        scenes, augment = surgery[number % len(surgery)], augmenters[number % len(surgery)]
        return change_appearance(augment(scenes[int(rng.integers(len(scenes)))], rng).image, rng.uniform(0.3, 1.8), rng)

    def outside(number: int) -> np.ndarray:
        return change_appearance(not_surgery(photographs, (spec.width, spec.height), rng), rng.uniform(0, 1), rng)

    maps = torch.cat([_ood_features(checkpoint, map(draw, range(IMAGES))) for draw in (inside, outside)])
    is_surgery = (torch.arange(len(maps)) < IMAGES).float()
    torch.manual_seed(0)
    first, second = nn.Linear(maps.shape[-1], OOD_CHANNELS), nn.Linear(OOD_CHANNELS, 1)
    mean, spread = maps[::16].float().mean((0, 1)), maps[::16].float().std((0, 1)) + 1e-3
    optimizer = torch.optim.AdamW([*first.parameters(), *second.parameters()], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=STEPS)
    for batch in torch.randint(len(maps), (STEPS, BATCH)):
        logits = second(first(F.dropout((maps[batch].float() - mean) / spread, 0.1)).relu().mean(1))[:, 0]
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits, 0.005 + 0.99 * is_surgery[batch]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        first.weight /= spread
        first.bias.sub_(first.weight @ mean)
        second.bias.add_(np.log(SURGERY_ODDS))
    checkpoint.model.set_ood_head(first, second)


@torch.no_grad()
def _ood_features(checkpoint: Checkpoint, images: Iterable[np.ndarray]) -> Tensor:
    """[N, cells, C]."""
    wrapper, source, maps = checkpoint.training_wrapper().eval(), iter(images), []
    while batch := list(islice(source, 16)):
        features = wrapper.model.encode_image(wrapper.normalise(torch.from_numpy(np.stack(batch))))
        maps.append(wrapper.model.ood_features(features).half())
    return torch.cat(maps)
