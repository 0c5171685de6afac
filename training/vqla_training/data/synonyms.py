"""Other names of instruments and anatomy. Shortened names need no entry: the engine accepts those that are unique."""

from dataclasses import replace

from vqla.model.metadata import Description
from vqla_training.data.labels import Dataset, Topic

# The names in a group mean the same instrument.
GROUPS = (
    ("clipper", "clip applier", "clip applicator", "applier"),
    ("grasper", "grasping forceps"),
    (
        "hook",
        "hook electrode",
        "cautery hook",
        "hook cautery",
        "monopolar hook",
        "diathermy hook",
        "l hook",
        "diathermy",
        "cautery",
    ),
    ("irrigator", "suction", "suction irrigator", "suction irrigation", "aspirator", "sucker"),
    (
        "specimen bag",
        "retrieval bag",
        "specimen retrieval bag",
        "endobag",
        "endo bag",
        "specimen pouch",
        "endo catch",
        "endocatch",
    ),
    ("bipolar", "bipolar forceps", "bipolar grasper", "fenestrated bipolar", "fenestrated bipolar forceps"),
    ("scissors", "shears"),
    ("monopolar curved scissors", "monopolar shears", "shears", "hot shears", "mcs", "monopolar cautery scissors"),
    ("large needle driver", "large needle holder", "needle holder", "lnd", "suturecut needle driver"),
    ("prograsp forceps", "pro grasp forceps", "pro grasp"),
    ("cadiere forceps", "cadiere grasper"),
    ("cautery hook", "hook", "permanent cautery hook", "hook electrode", "hook cautery", "monopolar hook"),
    ("force bipolar", "force bipolar forceps"),
    ("tip-up grasper", "tip up", "tip up fenestrated grasper"),
    ("hepatocystic triangle", "calot triangle", "calot s triangle", "triangle of calot"),
    ("gallbladder", "gall bladder"),
    ("ultrasound probe", "ultrasound transducer"),
)


def synonyms_of(subject: str, subjects: set[str]) -> tuple[str, ...]:
    """The subject's other names, less any that the data set gives to a tool of its own."""
    names = (name for group in GROUPS if subject in group for name in group if name not in subjects)
    return tuple(dict.fromkeys(names))


def with_names_of(dataset: Dataset, model: Description) -> Dataset:
    """The set, with each tool called as the model calls it."""
    own = {item.name for frame in dataset.frames for item in frame.objects}
    subjects = {it.subject: it.synonyms for it in model.questions if it.subject}
    names = {other: name for name in subjects.keys() - own for other in subjects[name] if other not in subjects}

    def renamed(topic: Topic) -> Topic:
        return topic._replace(subject=names.get(topic.subject or "", topic.subject))

    frames = [
        replace(
            frame,
            objects=[
                replace(it, answers={renamed(key): it.answers[key] for key in it.answers}) for it in frame.objects
            ],
        )
        for frame in dataset.frames
    ]
    return replace(dataset, frames=frames, wording={renamed(topic): text for topic, text in dataset.wording.items()})
