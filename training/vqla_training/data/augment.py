"""Random changes to a scene that keep its labels true."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat

from vqla_training.data.appearance import change_appearance, recolour
from vqla_training.data.copy_paste import copy_paste_box, copy_paste_masks, hides, tool_free_crop
from vqla_training.data.not_surgery import not_surgery, scope_circle
from vqla_training.data.scenes import Scene
from vqla_training.data.screen_overlays import add_overlays
from vqla_training.data.warping import pixel_counts, refitted, warp

OTHER_SURGERY_SHARE = 0.2  # of pasted instruments, which are drawn from any kind of surgery
NOT_SURGERY_SHARE = 0.05  # of the samples, where there are photographs


class Augmentation(BaseModel, frozen=True, extra="forbid"):
    zoom: Sequence[PositiveFloat] = Field(default=(0.75, 1.4), min_length=2, max_length=2)
    shift: float = 0.12  # of the side
    rotation: float = 35.0  # degrees either way
    mirror: float = 0.5  # the chance of each
    upside_down: float = 0.2
    paste: float = 0.6  # instruments from another frame; each further one is half as likely
    background: float = 0.1  # a tool-free crop of another frame
    overlay: float = 0.1  # status bars, panels, insets and text
    scope: float = 0.0  # a round field of view
    colour: float = 1.0  # strength; 0 is off

    def calmed(self) -> "Augmentation":
        """Nearer to real frames, which keep to one way up, and whose tools keep to their sides."""
        limited = {"rotation": min(self.rotation, 15), "mirror": min(self.mirror, 0.2), "upside_down": 0}
        return self.model_copy(update=limited | {"paste": self.paste * 0.7, "colour": self.colour * 0.7})


class Augmenter:
    """`scenes` give the instruments to paste. `movable` says that locations can be worked out from moved boxes."""

    def __init__(
        self,
        settings: Augmentation,
        scenes: Sequence[Scene] = (),
        movable: bool = True,
        others: Sequence[Scene] = (),
        photographs: Sequence[np.ndarray] = (),
    ) -> None:
        """`others` are scenes of other surgery, which only give backgrounds. `photographs` are not surgery."""
        self._settings, self._movable, self._scenes, self._photographs = settings, movable, scenes, photographs
        backgrounds: defaultdict[str | None, list[Scene]] = defaultdict(list)
        donors: defaultdict[str, defaultdict[str | None, list[Scene]]] = defaultdict(lambda: defaultdict(list))
        for scene in scenes:
            if scene.fully_masked:
                backgrounds[scene.coverage.surgery].append(scene)
            for name in dict.fromkeys(scene.instances[index].name for index in scene.indices("tool", "unboxed")):
                donors[scene.coverage.surgery][name].append(scene)
        backgrounds[None] = [scene for scene in others if scene.fully_masked]
        self._backgrounds = list(filter(None, backgrounds.values()))
        self._donors = {surgery: [it for it in by_name.items() if it[0]] for surgery, by_name in donors.items()}

    def __call__(self, scene: Scene, rng: np.random.Generator) -> Scene:
        settings = self._settings
        if self._photographs and rng.random() < NOT_SURGERY_SHARE:
            scene = Scene.empty(not_surgery(self._photographs, scene.size, rng), is_surgery=False)
        elif self._movable:
            scene = self._compose(warp(scene, random_transform(scene, settings, rng)), rng)
            if scene.fully_masked and rng.random() < settings.scope:
                inside = scope_circle(scene.size, rng)
                narrowed = replace(
                    scene, image=scene.image * inside[..., None], instance_mask=scene.instance_mask * inside
                )
                scene = refitted(narrowed, pixel_counts(scene))
        if rng.random() < settings.overlay:
            scene = add_overlays(scene, lambda: self._inset(scene, rng), rng)
        if settings.colour:
            scene = replace(scene, image=change_appearance(scene.image, settings.colour, rng))
        return scene

    def _inset(self, scene: Scene, rng: np.random.Generator) -> np.ndarray:
        if self._photographs and (rng.random() < 0.65 or not scene.is_surgery):
            return not_surgery(self._photographs, scene.size, rng)
        return _pick(self._scenes or [scene], rng).image

    def _compose(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Mix frames, so that tools cannot be told by their tissue or by co-occurrence."""
        surgery, tools = scene.coverage.surgery, scene.indices("tool")
        movable_tools = scene.fully_masked and tools
        swaps = self._backgrounds and rng.random() < self._settings.background / (1 if movable_tools else 4)
        if swaps and (background := tool_free_crop(_pick(_pick(self._backgrounds, rng), rng), rng)):
            keeps_tools = movable_tools and rng.random() < 0.85
            scene = self._pasted(background, scene, tools, rng) if keeps_tools else background
        chance = self._settings.paste
        while self._donors and rng.random() < chance:
            chance /= 2
            from_any = surgery not in self._donors or rng.random() < OTHER_SURGERY_SHARE
            if not (donors := _pick(list(self._donors.values()), rng) if from_any else self._donors[surgery]):
                break
            name, scenes = _pick(donors, rng)  # rare tools are pasted as often as common ones
            donor = _pick(scenes, rng)
            donor = warp(donor, random_transform(donor, self._settings, rng))
            if chosen := [index for index, instance in enumerate(donor.instances) if instance.name == name]:
                index = _pick(chosen, rng)
                if not donor.fully_masked:
                    recoloured = replace(donor, image=recolour(donor.image, self._settings.colour / 2, rng))
                    scene = copy_paste_box(scene, recoloured, index, rng)
                elif not hides(donor.boxes[index], scene.boxes[scene.indices("tool")], 0.6):
                    scene = self._pasted(scene, donor, [index], rng)
        return scene

    def _pasted(self, scene: Scene, donor: Scene, chosen: Sequence[int], rng: np.random.Generator) -> Scene:
        """Edges vary, so that being pasted is no clue to the kind of instrument."""
        recoloured = replace(donor, image=recolour(donor.image, self._settings.colour / 2, rng))
        return copy_paste_masks(scene, recoloured, chosen, softness=int(rng.choice([2, 3, 3, 5])))


def _pick[Item](items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def random_transform(scene: Scene, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """A 2x3 affine map of 0..1 coordinates."""
    sides = np.diag(scene.size)
    angle = np.radians(rng.triangular(-1, 0, 1) * settings.rotation)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    # The two axes zoom a little apart, as frames of different shapes are squeezed to one size.
    zooms = np.exp(rng.uniform(*np.log(settings.zoom)) + rng.uniform(-0.15, 0.15, 2) * np.ptp(settings.zoom))
    flips = np.where(rng.random(2) < (settings.mirror, settings.upside_down), -1, 1)
    linear = np.linalg.inv(sides) @ rotation @ sides @ np.diag(zooms * flips)
    centre = 0.5 + rng.uniform(-1, 1, 2) * settings.shift
    return np.column_stack([linear, centre - linear @ (0.5, 0.5)])
