"""The English in which people ask each kind of question. Patterns match lower-case words joined by spaces."""

import re
from typing import NamedTuple

TOOL = "<tool>"  # stands where the tool was named


class Phrasing(NamedTuple):
    cue: str  # one of these must be there
    extra: str  # these may be there too


KINDS = {
    "location": Phrasing(
        r"where|whereabouts|locate|located|location|position|positioned|localize|localise|quadrant"
        r"|(?:show|find|highlight|point to|point out|point at)(?= (?:me |us )?(?:the |a |an )?<tool>)",
        r"in which|in what|in$|at$",
    ),
    "state": Phrasing(r"state|status|doing|action|activity", r"performing|performed by|in$"),
    "target": Phrasing(
        r"target|(?:acting|acts|act|working|operating) (?:on|upon)|targeting|touching|touch|holding"
        r"|interacting with|in contact with",
        r"tissue|structure|organ|anatomy",
    ),
    "phase": Phrasing(r"phase|stage", r"surgical|surgery|operation|operative|procedure|we|in|at"),
    "step": Phrasing(r"step", r"surgical|surgery|operation|operative|procedure|we|in|at|on"),
    "presence": Phrasing(
        r"visible|present|in view|in sight|on screen|(?:can |do )?(?:you |we )?see|(?:can )?be seen|there"
        r"|^is(?= (?:the |a |an )?<tool> (?:in|on) (?:the |this )?(?:frame|image|picture|scene|view|screen)$)",
        r"any|can|whether|if",
    ),
    "tools": Phrasing(
        r"tools|instruments|(?:which|what) (?:tool|instrument)",
        r"visible|present|in view|in sight|on screen|there|(?:can |do )?(?:you |we )?see|can be seen|(?:being )?used"
        r"|in use|list|name|surgical",
    ),
    "organ": Phrasing(r"organ", r"being|operated|operating|on|upon|we"),
}

# Phrases are taken out before a kind's own words, which could split them.
FILLER_PHRASES = (
    r"(?:in|on|of) (?:the |this )?(?:current )?(?:frame|image|picture|video|scene|view|screen)"
    r"|right now|at the moment|can you|could you|thank you"
)
FILLER_WORDS = (
    r"what|which|is|are|s|does|the|a|an|of|this|it|its|me|us|please|thanks|tell|show|give"
    r"|now|current|currently|exactly|here|<tool>(?: tool| instrument)?"
)

YES_OR_NO = r"^(?:is|are|does) (?!.*\b(?:what|which|where)\b)"
WHAT_OR_WHICH = r"\b(?:what|which)\b"

# Questions made of known words that still ask something else.
OTHER_MEANINGS = {
    r"\b(?:on|upon|with|targeting|touching|touch|holding) (?:the |a |an )?<tool>": "it asks what acts on the tool",
}

# Why a word that no phrasing accounts for cannot be answered, where there is more to say than "unknown".
REASONS = {
    "it cannot count": "many count number both all",
    "it gives no advice": "should shall must ought safe safely recommend better best need",
    "it does not understand negation": "not no never isnt arent doesnt isn aren doesn without except",
    "it sees one frame, not the past or the future": "was were did had been will ll going next previous last "
    "before after earlier later ago then when",
    "it cannot pick one of several tools": "left right top bottom upper lower other another first second one",
}

# A short name keeps the last word of the full one, since a needle is not a needle driver; these also stand alone.
NAMING_WORDS = frozenset({"prograsp", "bipolar", "monopolar", "ultrasound", "maryland", "cadiere", "harmonic"})

# These fit many things, so they are no short name, even where only one of a model's ends in them.
GENERIC_WORDS = frozenset({"grasper", "duct", "artery"})

# Real words a letter away from a known one, which are therefore not typos.
NOT_TYPOS = frozenset(
    {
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
        "here",
        "hoop",
    }
)

KNOWN_WORDS = frozenset(
    re.findall(
        r"[a-z]{2,}",
        " ".join([FILLER_PHRASES, FILLER_WORDS, *(part for phrasing in KINDS.values() for part in phrasing)]),
    )
)
