"""The English that is understood: phrases stand for concepts, and each kind of question is a set of concepts."""

# Upper-case concepts are these phrases. The lower-case ones take a value: `across` and `down` from PLACES, and
# `tool`, `action`, `target` and `stage` from the model's own names.
LEXICON = {
    "WHAT": "what, which",
    "WHERE": "where, whereabouts, locate, located, location, position, positioned, localize, localise",
    "QUADRANT": "quadrant",
    "SHOW": "show, find, highlight, point to, point out, point at",
    "LIST": "list, name, identify",
    "COUNT": "how many, count, number of",
    "IS": "whether, if",  # and a verb at the start
    "VISIBLE": "visible, present, in view, in sight, on screen, see, be seen, seen, there",
    "FRAME": ", ".join(
        f"{where} {which}{current}{what}"
        for where in ("in", "on", "of")
        for which in ("", "the ", "this ")
        for current in ("", "current ")
        for what in ("frame", "image", "picture", "video", "scene", "view", "screen", "recording")
    ),
    "USED": "used, in use, use, using",
    "ANY": "tool, tools, instrument, instruments",
    "THAT": "that, those, these",
    "TIP": "tip, tips, jaws, working end",
    "DOING": "state, status, doing, action, activity",
    "PERFORMING": "performing, performed by",
    "ACTING": "target, targeting, touching, touch, holding, interacting with, in contact with, "
    + ", ".join(f"{verb} {on}" for verb in ("acting", "acts", "act", "working", "operating") for on in ("on", "upon")),
    "TARGET": "target of",
    "TISSUE": "tissue, structure, anatomy",
    "ORGAN": "organ",
    "BEING": "being, getting",
    "OPERATED": "operated, operating",
    "PHASE": "phase, stage",
    "STEP": "step",
    "SURGERY": "surgical, surgery, operation, operative, procedure, surgeon",
    "IN": "in, at, on, upon, during",
    "SIDE": "side, corner, half, hand",
    "WHEN": "when, at what time, what time",
    "LONG": "how long, for how long, how much time, duration",
    "TIMES": "how many times, how often",
    "START": "start, started, begin, began, first",
    "END": "end, ended, finish, finished, stop, last",
    "COME": "come in, came in, come into view, appear, appeared, enter, inserted, introduced",
    "TAKE": "take, took, last, lasted",
    "PAST": "was, were, did",
    "": "is, are, s, does, do, the, a, an, of, this, it, its, me, us, we, you, can, any, all, please, thanks, tell, "
    "give, now, current, currently, exactly, here, right now, at the moment, could you, thank you, in total",
}
YES_OR_NO_VERBS = {"is", "are", "does", "do", "was", "were", "did"}
ASKING = {"WHAT", "WHERE", "COUNT", "WHEN", "LONG", "TIMES"}  # with one of these, a verb at the start asks nothing
PLACES = {
    "across": {"left": "left", "leftmost": "left", "right": "right", "rightmost": "right"},
    "down": {"top": "top", "upper": "top", "bottom": "bottom", "lower": "bottom"},
}

_PLACED = "across down IN SIDE"
_SEEN = "VISIBLE USED IN BEING"
_TIMED = f"PAST PHASE SURGERY COME action stage {_SEEN}"
# A kind, the concepts that it needs (`a|b` is either or both), and those that may be there too. The first that fits
# counts. FRAME and PLURAL may always be there.
RULES = [
    ("location", "WHERE|QUADRANT tool", f"WHAT SHOW {_PLACED}"),
    ("location", "SHOW tool", _PLACED),
    ("location", "WHERE ANY", f"SHOW action {_PLACED}"),
    ("tip", "WHERE|SHOW|QUADRANT TIP tool", f"WHAT {_PLACED}"),
    ("tip", "WHERE|SHOW TIP ANY across|down", _PLACED),
    ("count", "COUNT tool|ANY", f"WHAT SURGERY action {_PLACED} {_SEEN}"),
    ("state", "DOING tool", f"WHAT SHOW PERFORMING BEING {_PLACED}"),
    ("state", "DOING ANY across|down", f"WHAT {_PLACED}"),
    ("target", "ACTING|TARGET tool", f"WHAT SHOW TISSUE ORGAN {_PLACED}"),
    ("target", "WHAT action tool", f"TISSUE ORGAN {_PLACED}"),
    ("target", "WHAT action BEING", "TISSUE ORGAN"),
    ("phase", "PHASE", "WHAT SHOW SURGERY IN"),
    ("step", "STEP", "WHAT SHOW SURGERY IN"),
    ("organ", "ORGAN", "WHAT SHOW BEING OPERATED ACTING IN"),
    ("name", "WHAT action", f"ANY target {_PLACED}"),
    ("name", "WHAT ACTING|IN target", "ANY"),
    ("name", "WHAT ANY IN across|down", f"QUADRANT VISIBLE {_PLACED}"),
    ("name", "WHAT ANY THAT", ""),
    ("tools", "ANY WHAT|LIST|SHOW|VISIBLE|PLURAL", f"SURGERY {_SEEN}"),
    ("presence", "VISIBLE tool", "IS SHOW"),
    ("presence", "IS FRAME|USED tool", "BEING"),
    ("check", "IS tool|ANY action", f"target {_PLACED}"),
    ("check", "IS tool|ANY ACTING|IN target", _PLACED),
    ("check", "IS tool|ANY IN across|down", f"QUADRANT VISIBLE {_PLACED}"),
    ("check", "IS ANY VISIBLE|FRAME", ""),
    ("check", "IS stage", "PHASE STEP SURGERY IN"),
    ("start", "WHEN START stage|tool", _TIMED),
    ("end", "WHEN END stage|tool", _TIMED),
    ("start", "WHEN START action", f"ANY {_TIMED}"),
    ("end", "WHEN END action", f"ANY {_TIMED}"),
    ("when", "WHEN stage|tool", _TIMED),
    ("when", "WHEN action", f"ANY {_TIMED}"),
    ("when", "IS PAST tool USED|VISIBLE|action", _TIMED),
    ("duration", "LONG stage|tool", f"TAKE {_TIMED}"),
    ("duration", "LONG action", f"ANY TAKE {_TIMED}"),
    ("times", "TIMES tool", _TIMED),
    ("used", "WHAT|LIST ANY PAST|stage", f"PAST PHASE SURGERY stage {_SEEN}"),
]
NOT_BEFORE_A_TOOL = {"ACTING", "IN", "action"}  # the tool would be what is acted on

# Why a word that no rule accounts for cannot be answered, where there is more to say than "unknown".
REASONS = {
    "it gives no advice, and cannot judge safety": "should shall must ought safe safely safety unsafe dangerous risk "
    "recommend better best need correct correctly properly ok okay critical injury bleeding",
    "it does not understand negation": "not no never isnt arent doesnt isn aren doesn without except",
    "it cannot see the future": "will ll going next remaining until",
    "it does not compare one moment with another": "had been previous before after earlier later ago then",
    "it tells one of several tools only by its place, such as left": "other another second one both",
    "it does not know why things are done": "why",
}

# A short name keeps the last word of the full one, since a needle is not a needle driver; these also stand alone.
NAMING_WORDS = frozenset({"prograsp", "bipolar", "monopolar", "ultrasound", "maryland", "cadiere", "harmonic"})
# These fit many things, so they are no short name, even where only one of a model's ends in them.
GENERIC_WORDS = frozenset({"grasper", "duct", "artery", "plate", "triangle"})
# States that are no verbs. A bare verb is no action, since "clip" is also a thing.
ADJECTIVES = frozenset({"idle", "open", "closed"})
OTHER_NAMES = {
    "aspirate": "suctioning, sucking, suctioned",
    "coagulate": "cauterising, cauterizing, cauterised, cauterized",
    "grasp": "grabbing, grabbed",
    "gallbladder": "gall bladder",
    "specimen bag": "bag",
    "calot triangle dissection": "calot triangle, calot s triangle, calots triangle, triangle of calot, "
    "calot s triangle dissection, dissecting calot s triangle",
    "clipping and cutting": "clipping",
    "cleaning and coagulation": "cleaning",
    "gallbladder extraction": "extraction, retrieval",
    "gallbladder packaging": "packaging",
}
# Real words a letter away from a known one, which are therefore not typos.
NOT_TYPOS = frozenset(
    [
        "forces",
        "staple",
        "staples",
        "clips",
        "section",
        "drive",
        "smears",
        "punch",
        "prone",
        "stale",
        "stake",
        "hoop",
        "light",
        "night",
    ]
)
