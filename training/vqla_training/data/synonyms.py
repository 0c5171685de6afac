"""Other names of instruments and anatomy. Shortened names need no entry: the engine accepts those that are unique."""

# The names in a group mean the same instrument.
GROUPS = (
    ("clipper", "clip applier", "clip applicator", "applier"),
    ("grasper", "grasping forceps"),
    ("hook", "hook electrode", "cautery hook", "hook cautery", "monopolar hook", "diathermy hook", "l hook"),
    ("irrigator", "suction", "suction irrigator", "suction irrigation", "aspirator", "sucker"),
    ("specimen bag", "retrieval bag", "specimen retrieval bag", "endobag", "endo bag", "specimen pouch"),
    ("bipolar", "bipolar forceps", "bipolar grasper"),
    ("scissors", "shears"),
    ("monopolar curved scissors", "monopolar shears", "shears", "hot shears", "mcs"),
    ("large needle driver", "large needle holder", "needle holder", "lnd"),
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
