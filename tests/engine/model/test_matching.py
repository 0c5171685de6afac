import random

import pytest

from vqla import Engine, Question, QuestionError
from vqla.model.matching import match_question


@pytest.fixture(scope="module")
def questions():
    endovis = (
        Question("What organ is being operated?", "organ"),
        Question("Where is clip_applier located?", "location", "clip applier", ("clipper",)),
        Question("Where is stapler located?", "location", "stapler"),
    )
    return {"lap": Engine("laparoscopic").questions, "rob": Engine("robotic").questions, "ev": endovis}


@pytest.mark.parametrize(
    ("model", "text", "kind", "subject"),
    [
        ("lap", "Where is the grasper?", "location", "grasper"),
        ("lap", "where’s the HOOK", "location", "hook"),  # noqa: RUF001
        ("lap", "wheres the hook", "location", "hook"),
        ("lap", "Show me the scissors, please", "location", "scissors"),
        ("lap", "locate clip applier", "location", "clipper"),
        ("lap", "Can you find the suction?", "location", "irrigator"),
        ("lap", "specimen_bag where?", "location", "specimen bag"),
        ("lap", "Where is the bag right now?", "location", "specimen bag"),
        ("lap", "Where in the image is the bipolar forceps?", "location", "bipolar"),
        ("lap", "Which quadrant is the hook in?", "location", "hook"),
        ("lap", "wher is teh grapser", "location", "grasper"),
        ("lap", "where are the sissors", "location", "scissors"),
        ("lap", "What is the grasper doing?", "state", "grasper"),
        ("lap", "The hook: what is it doing?", "state", "hook"),
        ("lap", "show me the hook's state", "state", "hook"),
        ("lap", "Show me the state of the hook", "state", "hook"),
        ("lap", "What tissue is the hook touching?", "target", "hook"),
        ("lap", "Which organ is the hook acting on?", "target", "hook"),
        ("lap", "what is the clip-applier working on", "target", "clipper"),
        ("lap", "Which phase are we in?", "phase", None),
        ("lap", "What stage of the operation is this?", "phase", None),
        ("lap", "Is there a hook?", "presence", "hook"),
        ("lap", "are the scissors visible", "presence", "scissors"),
        ("lap", "Can you see the bag?", "presence", "specimen bag"),
        ("lap", "Is the clip applier in the picture?", "presence", "clipper"),
        ("lap", "is the hook in view", "presence", "hook"),
        ("lap", "What instruments do you see?", "tools", None),
        ("rob", "which tools are in the frame", "tools", None),
        ("rob", "list the instruments", "tools", None),
        ("rob", "where's the ProGrasp", "location", "prograsp forceps"),
        ("rob", "Locate the needle driver", "location", "large needle driver"),
        ("rob", "where is the needle holder", "location", "large needle driver"),
        ("rob", "Where are the scissors?", "location", "monopolar curved scissors"),
        ("rob", "Where is bipolar_forceps located?", "location", "bipolar forceps"),
        ("rob", "show me the ultrasound", "location", "ultrasound probe"),
        ("ev", "Which organ are we operating on?", "organ", None),
        ("ev", "where is the clipper", "location", "clip applier"),
    ],
)
def test_accepts(questions, model, text, kind, subject):
    question = questions[model][match_question(text, questions[model])]
    assert (question.kind, question.subject) == (kind, subject)


@pytest.mark.parametrize(
    ("model", "text", "reason"),
    [
        ("rob", "Where is the needle?", "'needle'"),
        ("rob", "Where is the large needle?", "needle"),
        ("rob", "Where is the needle in the driver?", "needle"),
        ("rob", "Where is the vessel?", "'vessel'"),
        ("rob", "Where is the sealed vessel?", "vessel"),
        ("rob", "Where is the grasper?", "'grasper'"),
        ("rob", "Where are the forceps?", "fits the bipolar forceps and the cadiere forceps and the prograsp"),
        ("rob", "Where is the monopolar forceps?", "cannot answer"),
        ("rob", "What is the probe doing?", "not trained on the state"),
        ("rob", "Which phase are we in?", "not trained on the phase"),
        ("lap", "Where is the clip?", "'clip'"),
        ("lap", "Where are the clips?", "'clips'"),
        ("lap", "Where is the specimen?", "'specimen'"),
        ("lap", "Where is the section?", "'section'"),
        ("lap", "Where is the stapler?", "'stapler'"),
        ("lap", "Where is the book?", "'book'"),
        ("lap", "Where is it grasped?", "'grasped'"),
        ("lap", "Where is the grasper and the hook?", "hook"),
        ("lap", "How many graspers are there?", "count"),
        ("lap", "Where should the hook be?", "advice"),
        ("lap", "Where is the hook not?", "negation"),
        ("lap", "What isn't the hook touching?", "negation"),
        ("lap", "Where was the hook?", "past"),
        ("lap", "What is the next phase?", "future"),
        ("lap", "Where is the left grasper?", "one of several"),
        ("lap", "Where is the left one?", "one of several"),
        ("lap", "Where is grasper 2?", "'2'"),
        ("lap", "Is there a needle?", "'needle'"),
        ("lap", "Is the hook not visible?", "negation"),
        ("lap", "Was the hook visible?", "past"),
        ("lap", "Which grasper is visible?", "not clear"),
        ("lap", "How many tools are visible?", "count"),
        ("lap", "Where are the tools?", "cannot answer"),
        ("lap", "Which tools is the hook touching?", "cannot answer"),
        ("lap", "Are any tools visible?", "cannot answer"),
        ("lap", "Is the hook touching it?", "yes or a no"),
        ("lap", "What is holding the grasper?", "acts on the tool"),
        ("lap", "Show me what is in the bag", "cannot answer"),
        ("lap", "Where is the hook acting on?", "cannot answer"),
        ("lap", "What is the bag doing?", "not trained on the state of the specimen bag"),
        ("lap", "What is it doing?", "names no tool"),
        ("lap", "What is the hook?", "not clear"),
        ("lap", "where is the hook 不", "不"),
        ("lap", " ? ", "empty"),
        ("lap", "", "empty"),
        ("ev", "Where are the staples?", "'staples'"),
    ],
)
def test_refuses(questions, model, text, reason):
    with pytest.raises(QuestionError, match=reason) as refusal:
        match_question(text, questions[model])
    assert any(question.text in str(refusal.value) for question in questions[model])


def test_a_refusal_offers_the_nearest_question_first(questions):
    with pytest.raises(QuestionError, match='example, "Where is the large needle driver located'):
        match_question("Where is the needle?", questions["rob"])


def test_long_text_is_refused(questions):
    with pytest.raises(QuestionError, match="limit"):
        match_question("where " * 10_000, questions["lap"])


@pytest.mark.parametrize("model", ["lap", "rob"])
def test_a_slip_of_one_key_never_gives_another_question(questions, model):
    rng, accepted = random.Random(0), 0
    for _ in range(600):
        index = rng.randrange(len(questions[model]))
        text = questions[model][index].text
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", rng.choice("abcdefghijklmnopqrstuvwxyz")]) + text[at + rng.randrange(2) :]
        try:
            assert match_question(text, questions[model]) == index, text
            accepted += 1
        except QuestionError:
            pass
    assert accepted > 300
