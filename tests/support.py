"""What several test files need."""

import json
import subprocess
import sysconfig
from pathlib import Path

from vqla.drawings import Clip
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.questions import taught_questions
from vqla_training.models import ARCHITECTURES
from vqla_training.tokens import tokenize

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
CLIP = Clip(width=480, height=360)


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


def tiny_checkpoint(architecture, dataset):
    questions = taught_questions(dataset)
    text = tokenize([question.text for question in questions])
    return Checkpoint.untrained(architecture, ARCHITECTURES[architecture].presets["tiny"], questions, text, False)
