"""What several test files need."""

import json
import subprocess
import sysconfig
from pathlib import Path

from vqla.imaging.drawings import Clip
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.questions import detector_for, trainable_questions
from vqla_training.models import ARCHITECTURES
from vqla_training.models.tokens import tokenize

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
CLIP = Clip(width=480, height=360)
VARIANTS = [
    *ARCHITECTURES,
    "visualbert fusion=aff",
    "visualbert-resmlp fusion=gvle",
    "gvle-lvit fusion=iaff",
    "dmpl prompters=visual",
    "dmpl prompters=textual",
]


def command(name, *args):
    return [str(Path(sysconfig.get_path("scripts"), name)), *map(str, args)]


def run(name, *args, **options):
    """Run an installed command that must succeed."""
    done = subprocess.run(command(name, *args), capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stderr
    return done


def refused(name, *args, **options):
    """The single line with which a command fails."""
    done = subprocess.run(command(name, *args), capture_output=True, text=True, timeout=120, **options)
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def tiny_checkpoint(variant, dataset, as_in_papers=False):
    """`variant` is an architecture, then any changes to its preset: `gvle-lvit fusion=aff`."""
    architecture, *changes = variant.split()
    config = ARCHITECTURES[architecture].presets["tiny"].changed(dict(change.split("=") for change in changes))
    questions = trainable_questions(dataset, as_in_papers)
    text = tokenize([question.text for question in questions])
    detector = None if as_in_papers else detector_for(questions, dataset)
    return Checkpoint.untrained(architecture, config, questions, text, False, detector)
