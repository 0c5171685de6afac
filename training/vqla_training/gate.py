"""Teaches a trained vqla-rt to tell surgery from other pictures, without changing any of its answers."""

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
from vqla_training.models.rt_trunk import CUES

PICTURES = 2000  # of each kind
STEPS, BATCH = 1000, 64
SURGERY_ODDS = 12.0  # blanking an operation is worse than answering about a room


def fit_gate(checkpoint: Checkpoint, surgery: Sequence[Sequence[Scene]], photographs: Sequence[np.ndarray]) -> None:
    """`surgery` has the scenes of each data set."""
    rng, spec = np.random.default_rng(0), checkpoint.description.picture
    # Other sites' colours lie further out than augmentation's for the tools, and their views may hold no tool.
    augmenters = [Augmenter(Augmentation(colour=0, paste=0.2, background=0.2), scenes) for scenes in surgery]

    def inside(number: int) -> np.ndarray:
        scenes, augment = surgery[number % len(surgery)], augmenters[number % len(surgery)]
        return change_appearance(
            augment(scenes[int(rng.integers(len(scenes)))], rng).picture, rng.uniform(0.3, 1.8), rng
        )

    def outside(number: int) -> np.ndarray:
        return change_appearance(not_surgery(photographs, (spec.width, spec.height), rng), rng.uniform(0, 1), rng)

    maps = torch.cat([_general_maps(checkpoint, map(draw, range(PICTURES))) for draw in (inside, outside)])
    is_surgery = (torch.arange(len(maps)) < PICTURES).float()
    cues, decide = (checkpoint.model.get_submodule(name) for name in ("trunk.cues.0", "is_surgery"))
    torch.manual_seed(0)
    first, second = nn.Linear(maps.shape[-1], CUES), nn.Linear(CUES, 1)
    mean, spread = maps[::16].float().mean((0, 1)), maps[::16].float().std((0, 1)) + 1e-3
    optimizer = torch.optim.AdamW([*first.parameters(), *second.parameters()], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=STEPS)
    for batch in torch.randint(len(maps), (STEPS, BATCH)):
        logits = second(first(F.dropout((maps[batch].float() - mean) / spread, 0.1)).relu().mean(1))[:, 0]
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits, 0.005 + 0.99 * is_surgery[batch]).backward()
        optimizer.step()
        schedule.step()
    weight = first.weight.detach() / spread
    cues.load_state_dict({"weight": weight[..., None, None], "bias": first.bias - weight @ mean})
    decide.load_state_dict({"weight": second.weight, "bias": second.bias + np.log(SURGERY_ODDS)})


@torch.no_grad()
def _general_maps(checkpoint: Checkpoint, pictures: Iterable[np.ndarray]) -> Tensor:
    """[N, places, C]."""
    questioned, source, maps = checkpoint.questioned().eval(), iter(pictures), []
    while batch := list(islice(source, 16)):
        general = questioned.model.see(questioned.normalise(torch.from_numpy(np.stack(batch)))).general
        maps.append(general.flatten(2).transpose(1, 2).half())
    return torch.cat(maps)
