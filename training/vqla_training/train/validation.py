"""Scores each epoch on `val`, and chooses the one to keep."""

from statistics import fmean
from typing import Any

from vqla.model.metadata import Description
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.labels import Dataset
from vqla_training.data.scenes import load_scenes
from vqla_training.evaluation.scoring import run_inference, score_outputs, truth_of
from vqla_training.models.feature_cache import FeatureCache
from vqla_training.models.wrappers import InferenceWrapper

# With less, scores swing by more from epoch to epoch than training improves them, so the best one is luck.
FEWEST_PAIRS = 250
LEAST_SHARE_OF_TOOLS = 0.5


class Validation:
    def __init__(
        self,
        dataset: Dataset,
        description: Description,
        may_choose: bool,
        features: FeatureCache | None,
        by_accuracy: bool = False,
    ) -> None:
        self.features, self._by_accuracy = features, by_accuracy
        frames, self.questions = dataset.split("val"), description.questions
        self.scenes = load_scenes(frames, description.input_spec)
        self.truth = truth_of(self.scenes, self.questions, dataset)
        locations = [column for column, question in enumerate(self.questions) if question.kind == "location"]
        scorable = [column for row in self.truth for column in locations if len(row[column] or ()) == 1]
        tools = len(set(scorable))
        self.is_large = len(scorable) >= FEWEST_PAIRS and tools >= LEAST_SHARE_OF_TOOLS * len(locations)
        self.can_choose = self.is_large and may_choose
        self.plan = f"`val` has {len(scorable)} scorable locations of {tools} of the {len(locations)} tools: " + (
            "its best epoch is kept." if self.can_choose else "too few to choose by, so the last epoch is kept."
        )
        if by_accuracy and frames:
            self.can_choose, self.plan = True, "The epoch of the best accuracy on `val` is kept."
        elif not frames:
            self.plan = "No frames are held out as `val`, so the last epoch is kept."
        elif not may_choose:
            self.plan = "The last epoch is kept, so that `val` can be reported."

    def score_epoch(self, checkpoint: Checkpoint, history: list[dict[str, Any]], is_scored: bool) -> dict[str, Any]:
        """An epoch's scores, their mean (`validation_score`), and whether it replaces the epoch chosen so far."""
        if not (self.scenes and is_scored):
            return {"val": None, "merit": None, "chosen": True}
        device = next(checkpoint.model.parameters()).device
        outputs = run_inference(
            InferenceWrapper(checkpoint.training_wrapper().to(device)), (s.image for s in self.scenes), self.features
        )
        report = score_outputs(checkpoint.description, list(outputs), self.scenes, self.truth)
        kept = ("count", "forced", "presence_f1", "f1", "named_f1")
        scores = {kind: {name: group[name] for name in kept if name in group} for kind, group in report.items()}
        validation_score = None
        if self._by_accuracy:
            validation_score = (scores["all"]["forced"] or {"accuracy": 0})["accuracy"]
        elif (location := scores.get("location")) and location["count"]:
            validation_score = fmean(
                value
                for value in (location["forced"]["accuracy"], location["forced"]["miou"], location["presence_f1"])
                if value is not None
            )
        chosen = not self.can_choose or all(validation_score >= entry["merit"] for entry in history)
        return {"val": scores, "merit": validation_score, "chosen": chosen}
