"""List a model's questions and answers."""

from argparse import Namespace

from vqla.cli.options import add_model
from vqla.model import bundled
from vqla.model.metadata import NOT_VISIBLE
from vqla.model.model_file import ModelFile

add_arguments = add_model


def run(args: Namespace) -> None:
    description = ModelFile.read(bundled.resolve(args.model, bundled.INT8)).description
    for question in description.questions:
        listed = f"their names, or {question.answers[0]}" if question.kind == "tools" else ", ".join(question.answers)
        print(
            f"{question.text}\n    {listed}"
            + ("" if question.reliable else "\n    (no better than a blind guess on new operations)")
        )
    if NOT_VISIBLE not in description.answers:
        print(
            f"\nThis model was never trained on {NOT_VISIBLE}: it always answers, even about a tool that is not there."
        )
