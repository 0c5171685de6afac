"""One model's epochs, from where its folder left off."""

import time
from typing import Any

from tqdm import tqdm

from vqla_training.train.run_folder import RunFolder
from vqla_training.train.trainer import Trainer
from vqla_training.train.validation import Validation

REPORTS = 6


class Epochs:
    def __init__(
        self,
        trainer: Trainer,
        validation: Validation,
        folder: RunFolder,
        identity: dict[str, Any],
        state: dict[str, Any] | None,
    ) -> None:
        """`state` is that of the last finished epoch. The trainer's model must have its weights already."""
        self.trainer, self.validation, self.folder, self._identity = trainer, validation, folder, identity
        self._epochs, self._held_out_epochs = trainer.settings.epochs, trainer.settings.held_out_epochs
        self._history: list[dict[str, Any]] = state["history"] if state else []
        if state:
            trainer.load_state(state)

    def run(self) -> None:
        accelerator, steps, done = self.trainer.accelerator, self.trainer.steps_per_epoch, len(self._history)
        accelerator.print(self.validation.plan)
        accelerator.wait_for_everyone()  # all have looked at the folder before it changes
        if accelerator.is_main_process:
            # The state is saved first, so a kill may have come before the files that follow from it.
            self._publish() if done else self.folder.clear()
        hidden = None if accelerator.is_main_process else True
        with tqdm(total=self._epochs * steps, initial=done * steps, unit="step", disable=hidden) as progress:
            started = time.perf_counter()
            for epoch, loss in enumerate(self.trainer.run_epochs(done, progress), done):
                if accelerator.is_main_process:
                    entry = {"epoch": epoch + 1, "loss": loss}
                    entry |= self.validation.score_epoch(self.trainer.result(), self._history, self._is_scored(epoch))
                    self._record(entry | {"seconds": round(time.perf_counter() - started, 2)})
                    validation_score = "" if entry["merit"] is None else f", val {entry['merit']:.3f}"
                    progress.write(f"epoch {epoch + 1}/{self._epochs}: loss {loss:.3f}{validation_score}")
                started = time.perf_counter()

    def _is_scored(self, epoch: int) -> bool:
        """Scores that choose nothing are only for the log, so a few will do."""
        left = self._held_out_epochs - 1 - epoch
        return left >= 0 and (self.validation.can_choose or left % max(1, self._epochs // REPORTS) == 0)

    def _record(self, entry: dict[str, Any]) -> None:
        self._history.append(entry)
        self.folder.save_state(self.trainer.state() | {"identity": self._identity, "history": self._history})
        self._publish()

    def _publish(self) -> None:
        last, averaged = self._history[-1], self.trainer.result()
        if last["chosen"]:
            averaged.described(scores={"val": last["val"]} if last["val"] else {}).save(self.folder.checkpoint)
        if last["epoch"] == self._held_out_epochs < self._epochs:
            averaged.save(self.folder.held_out)
        self.folder.save_log(self._history)
