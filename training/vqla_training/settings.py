"""The settings of a training run, and the recipes that hold them."""

import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from vqla.errors import VqlaError
from vqla_training.data.augment import Augmentation
from vqla_training.models import ARCHITECTURES

RECIPES = Path(__file__).parent / "recipes"

Record = TypeVar("Record", bound=Any)


@dataclass(frozen=True)
class Settings:
    model: str = "vqla-rt"
    preset: str = "full"
    # `paper`: batches of (frame, question) pairs, any answer to any question, no not-visible, the last epoch kept
    protocol: str = "product"
    epochs: int = 60
    batch_size: int = 16  # for each process
    learning_rate: float = 1e-3
    warm_up: float = 0.03  # the share of the steps over which it rises
    pretrained_rate: float = 0.25  # the share of the learning rate that pretrained layers get
    final_rate: float = 0.2  # the share of it that is left at the end; going to zero memorises the training videos
    weight_decay: float = 0.05
    largest_gradient: float = 10.0  # its norm is clipped to this
    averaged_share: float = 0.12  # the saved weights are a moving average over about this share of the steps
    seed: int = 0
    precision: str = "no"  # Accelerate's mixed precision
    credits: str = ""
    config: dict[str, Any] = field(default_factory=dict)  # changes to the preset
    train_on_val: bool = False  # for a last run, once `val` has served its purpose
    augment: bool = True
    augmentation: Augmentation = field(default_factory=Augmentation)
    calm_share: float = 0.0  # of the epochs, at the end, in which augmentation is calmed

    def __post_init__(self) -> None:
        check_choice("model", self.model, ARCHITECTURES)
        check_choice("preset", self.preset, ARCHITECTURES[self.model].presets)
        check_choice("precision", self.precision, ("no", "bf16", "fp16"))
        check_choice("protocol", self.protocol, ("product", "paper"))
        if self.protocol == "paper" and self.batch_size == 1:
            raise VqlaError("batch_size is 1; batch norms need 2 or more pairs")
        for name in ("epochs", "batch_size", "learning_rate", "largest_gradient"):
            if not getattr(self, name) > 0:
                raise VqlaError(f"{name} is {getattr(self, name)}; it must be above 0")
        shares = ("warm_up", "averaged_share", "calm_share", "final_rate", "pretrained_rate")
        for name in ("seed", "weight_decay", *shares):
            if not getattr(self, name) >= 0:
                raise VqlaError(f"{name} is {getattr(self, name)}; it must be 0 or more")
        self.model_config()

    def model_config(self) -> Any:
        return _changed(ARCHITECTURES[self.model].presets[self.preset], self.config)


def load_settings(recipe: str | None, changes: dict[str, Any]) -> Settings:
    """The defaults, changed by a recipe (a name or a TOML file), and then by `changes`."""
    settings = Settings()
    if recipe is not None:
        named = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
        path = named.get(recipe, Path(recipe))
        if not path.is_file():
            raise VqlaError(f"{recipe}: no such recipe; use {', '.join(named)} or the path of a TOML file")
        try:
            settings = _changed(settings, tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (ValueError, VqlaError) as error:
            raise VqlaError(f"{path}: {error}") from None
    return _changed(settings, changes | {"config": settings.config | changes.get("config", {})})


def _changed(record: Record, changes: dict[str, Any]) -> Record:
    checked = {}
    for name, value in changes.items():
        check_choice("setting", name, [item.name for item in fields(record)])
        current = getattr(record, name)
        if isinstance(current, Augmentation) and isinstance(value, dict):
            value = _changed(current, value)
        elif isinstance(current, float) and type(value) is int:
            value = float(value)
        elif isinstance(current, tuple) and isinstance(value, list) and len(value) == len(current):
            value = tuple(map(float, value))
        if type(value) is not type(current):
            raise VqlaError(f"{name} is {value!r}; give a value like {current!r}")
        checked[name] = value
    return replace(record, **checked)


def check_choice(name: str, value: str, choices: Any) -> None:
    if value not in choices:
        raise VqlaError(f"unknown {name} {value!r}; use one of {', '.join(choices)}")
