"""The exceptions that vqla raises."""


class VqlaError(Exception):
    """A failure that the user can mend. The message names the cause and the remedy."""


class QuestionError(VqlaError):
    """Typed text that is not one of the model's questions."""


class BackendError(VqlaError):
    """No back end that was tried could run the model. `reasons` says why, for each."""

    def __init__(self, model: object, reasons: dict[str, str], hint: str = "see `vqla info`") -> None:
        listed = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
        super().__init__(f"{model}: cannot be run ({listed}); {hint}")
        self.reasons = reasons
