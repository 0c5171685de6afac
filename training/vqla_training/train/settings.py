"""The settings of a training run, and the recipes that hold them."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from vqla.errors import VqlaError
from vqla_training.data.augment import Augmentation
from vqla_training.models import ARCHITECTURES
from vqla_training.models.contract import ModelConfig

RECIPES = Path(__file__).parents[1] / "recipes"


class Settings(BaseModel, frozen=True, extra="forbid"):
    model: str = "vqla-rt"
    preset: str = "full"
    # `paper`: batches of (frame, question) pairs, any answer to any question, no not-visible, the last epoch kept
    protocol: Literal["product", "paper"] = "product"
    epochs: PositiveInt = 60
    batch_size: PositiveInt = 16  # for each process
    learning_rate: PositiveFloat = 1e-3
    warm_up: NonNegativeFloat = 0.03  # the share of the steps over which it rises
    pretrained_rate: NonNegativeFloat = 0.25  # the share of the learning rate that pretrained layers get
    final_rate: NonNegativeFloat = (
        0.2  # the share of it that is left at the end; going to zero memorises the training videos
    )
    weight_decay: NonNegativeFloat = 0.05
    largest_gradient: PositiveFloat = 10.0  # its norm is clipped to this
    averaged_share: NonNegativeFloat = 0.12  # the saved weights are an EMA over about this share of the steps
    retention: float = Field(default=0.4, ge=0, lt=1)  # with --start-from, the share of its weights that stays
    seed: NonNegativeInt = 0
    precision: Literal["no", "bf16", "fp16"] = "no"  # Accelerate's mixed precision
    credits: str = ""
    config: dict[str, Any] = {}  # changes to the preset
    train_on_val: bool = False  # for a last run, once `val` has served its purpose
    best_epoch: bool = False  # keep the epoch of the best accuracy on `val`, however small, as the authors' code does
    val_share: float = Field(default=0.0, ge=0, lt=1)  # whole videos join each set's `val` until it has this share
    held_out_share: float = Field(default=1.0, gt=0, le=1)  # of the epochs; the rest train on `val` too
    video_balance: float = Field(default=0.0, ge=0, le=1)  # 0 draws frames evenly, and 1 videos
    surgeries: dict[
        Annotated[str, Field(pattern=r"^\w[\w -]*$")], list[str]
    ] = {}  # the sets of each kind of surgery, which gets a checkpoint of its own
    specialist_epochs: NonNegativeInt = 0  # for which each of those checkpoints then trains on
    augment: bool = True
    augmentation: Augmentation = Augmentation()
    calm_share: NonNegativeFloat = 0.0  # of the epochs, at the end, in which augmentation is calmed

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Checked, with the model's config. A mistake is one line that names its key."""
        try:
            settings = self.model_validate(dict(self) | dict(changes), strict=True)
            check_choice("model", settings.model, ARCHITECTURES)
            check_choice("preset", settings.preset, ARCHITECTURES[settings.model].presets)
            settings.architecture_config()
        except ValidationError as error:
            fault = error.errors()[0]
            name = next((part for part in reversed(fault["loc"]) if isinstance(part, str)), None)
            if fault["type"] == "extra_forbidden":
                raise VqlaError(f"unknown setting {name!r}; see docs/training.md") from None
            cause = fault["msg"].removeprefix("Value error, ").replace("Input", "it")
            raise VqlaError(f"{name} is {fault['input']!r}; {cause}" if name else cause) from None
        if settings.protocol == "paper" and settings.batch_size == 1:
            raise VqlaError("batch_size is 1; batch norms need 2 or more pairs")
        if settings.specialist_epochs and not settings.surgeries:
            raise VqlaError("specialist_epochs needs [surgeries], which says what each specialist is for")
        if {"model", "held-out"} & settings.surgeries.keys():
            raise VqlaError("a kind of surgery cannot be called model or held-out, as the run's own files are")
        return settings

    @property
    def held_out_epochs(self) -> int:
        """Where specialists follow, it is they that end by training on `val`."""
        return self.epochs if self.specialist_epochs else max(1, round(self.held_out_share * self.epochs))

    def architecture_config(self) -> ModelConfig:
        return ARCHITECTURES[self.model].presets[self.preset].changed(self.config)

    def first_stage(self) -> Self | None:
        """The settings of the model that must be trained first, if any."""
        architecture = ARCHITECTURES[self.model]
        shared = {key: value for key, value in self.config.items() if key not in architecture.second_stage_fields}
        return self.changed({"model": architecture.first_stage, "config": shared}) if architecture.first_stage else None


def load_settings(recipe: str | None, changes: dict[str, Any]) -> Settings:
    """The defaults, changed by a recipe (a name or a TOML file), and then by `changes`."""
    settings = Settings()
    if recipe is not None:
        named = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
        path = named.get(recipe, Path(recipe))
        if not path.is_file():
            raise VqlaError(f"{recipe}: no such recipe; use {', '.join(named)} or the path of a TOML file")
        try:
            settings = settings.changed(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (ValueError, VqlaError) as error:
            raise VqlaError(f"{path}: {error}") from None
    return settings.changed(changes | {"config": settings.config | changes.get("config", {})})


def check_choice(name: str, value: str, choices: Any) -> None:
    if value not in choices:
        raise VqlaError(f"unknown {name} {value!r}; use one of {', '.join(choices)}")
