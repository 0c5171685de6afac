import random
from contextlib import suppress
from dataclasses import replace

import pytest

from vqla import Engine, Question, QuestionError
from vqla.model.matching import _match, match_question
from vqla.model.parsing import RefusalError, words_of


@pytest.fixture(scope="module")
def models():
    endovis = (
        Question("What organ is being operated?", "organ"),
        Question("Where is clip_applier located?", "location", "clip applier", ("clipper",)),
        Question("Where is stapler located?", "location", "stapler"),
    )
    lap, rob = (Engine(name).model.description for name in ("laparoscopic", "robotic"))
    return {"lap": lap, "rob": rob, "ev": replace(lap, questions=endovis, detector=None)}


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
        ("lap", "what is the target of the hook", "target", "hook"),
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
def test_accepts(models, model, text, kind, subject):
    question = match_question(text, models[model])
    assert question in models[model].questions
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
        ("lap", "Where is it grasped?", "names no tool"),
        ("lap", "Where is the grasper and the hook?", "hook"),
        ("ev", "How many staplers are there?", "count"),
        ("lap", "How many clips are there?", "'clips'"),
        ("lap", "Is it safe to cut?", "safety"),
        ("lap", "Is this the right tool?", "cannot answer"),
        ("lap", "Is the hook clipping?", "actions that it knows for the hook"),
        ("lap", "When was the hook used?", "vqla ask RECORDING"),
        ("rob", "Which tool is dissecting?", "dissecting"),
        ("lap", "Where should the hook be?", "advice"),
        ("lap", "Where is the hook not?", "negation"),
        ("lap", "What isn't the hook touching?", "negation"),
        ("lap", "Where was the hook?", "past"),
        ("lap", "What is the next phase?", "future"),
        ("lap", "Where is the other grasper?", "one of several"),
        ("lap", "Where is the left one?", "one of several"),
        ("lap", "Where is grasper 2?", "'2'"),
        ("lap", "Is there a needle?", "'needle'"),
        ("lap", "Is the hook not visible?", "negation"),
        ("lap", "Was the hook visible?", "past"),
        ("lap", "Which grasper is visible?", "not clear"),
        ("lap", "Which tools is the hook touching?", "cannot answer"),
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
def test_refuses(models, model, text, reason):
    with pytest.raises(QuestionError, match=reason) as refusal:
        match_question(text, models[model])
    assert any(question.text in str(refusal.value) for question in models[model].questions)


@pytest.mark.parametrize(
    ("model", "text", "meaning"),
    [
        ("lap", "how many tools are there?", "How many tools are visible?"),
        ("lap", "count the graspers on the left", "How many graspers are at the left?"),
        ("lap", "where are the graspers?", "Where are the graspers?"),
        ("lap", "Where are the tools?", "Where are the tools?"),
        ("lap", "which tool is at the top left?", "Which tool is at the top left?"),
        ("lap", "what instrument is in the lower right corner", "Which tool is at the bottom right?"),
        ("rob", "where is the left needle driver?", "Where is the left large needle driver?"),
        ("rob", "how many needle drivers", "How many large needle drivers are visible?"),
        ("lap", "what tool is that?", "Which tool is that?"),
        ("lap", "which tool is dissecting?", "Which tool is dissecting?"),
        ("lap", "which tool is holding the gallbladder", "Which tool is on the gallbladder?"),
        ("lap", "what is the hook dissecting?", "What is the hook dissecting?"),
        ("lap", "what is being clipped?", "What is being clipped?"),
        ("lap", "what is the left tool doing", "What is the state of the left tool?"),
        ("lap", "is the hook idle?", "Is the hook idle?"),
        ("lap", "Are any tools visible?", "Is any tool visible?"),
        ("lap", "is the clipper on the cystic duct?", "Is the clipper on the cystic duct?"),
        ("lap", "is the grasper holding the bag", "Is the grasper on the specimen bag?"),
        ("lap", "are we in Calot's triangle?", "Is the phase calot triangle dissection?"),
        ("rob", "where is the tip of the needle driver?", "Where is the tip of the large needle driver?"),
        ("rob", "where is the tip up grasper", "Where is the tip-up grasper located?"),
        ("rob", "where is the fenestrated bipolar", "Where is the bipolar forceps located?"),
        ("lap", "is the diathermy visible", "Is the hook visible?"),
        ("lap", "where is the cautery", "Where is the hook located?"),
        ("lap", "where is the Endo Catch", "Where is the specimen bag located?"),
        ("lap", "when was the clipper used?", "When is the clipper in view?"),
        ("lap", "was the irrigator used?", "When is the irrigator in view?"),
        ("lap", "when was the hook coagulating", "When is the hook coagulating?"),
        ("lap", "how long was the hook in view?", "How long is the hook in view?"),
        ("lap", "how long did preparation take", "How long is the preparation phase?"),
        ("lap", "how many times did the irrigator come in?", "How many times is the irrigator in view?"),
        ("lap", "when did clipping start?", "When does the clipping and cutting phase start?"),
        ("lap", "when did the bag first appear", "When is the specimen bag in view first?"),
        ("lap", "which tools were used?", "Which tools were used?"),
        (
            "lap",
            "which tools were used in Calot's triangle?",
            "Which tools were used in the calot triangle dissection phase?",
        ),
    ],
)
def test_what_surgeons_ask(models, model, text, meaning):
    question = match_question(text, models[model], over_time=True)
    assert question.text == meaning and match_question(meaning, models[model], over_time=True) == question


def test_any_question_that_is_accepted_is_matched_again_by_its_own_text(models):
    rng, accepted = random.Random(0), set()
    parts = "where,what,which tool,is,how many,when,was,start,how long,the hook,graspers,left,top,tip,on,tools,doing"
    for _ in range(20_000):
        text = " ".join(
            rng.sample([*parts.split(","), "dissecting", "being", "the liver", "preparation"], rng.randint(2, 5))
        )
        with suppress(RefusalError):
            accepted.add(_match(words_of(text), models["lap"]))
    assert len(accepted) > 60
    assert [it.text for it in accepted if match_question(it.text, models["lap"], over_time=True) != it] == []


def test_a_refusal_offers_the_nearest_question_first(models):
    with pytest.raises(QuestionError, match='example, "Where is the large needle driver located'):
        match_question("Where is the needle?", models["rob"])


def test_long_text_is_refused(models):
    with pytest.raises(QuestionError, match="limit"):
        match_question("where " * 10_000, models["lap"])


@pytest.mark.parametrize("model", ["lap", "rob"])
def test_a_slip_of_one_key_never_gives_another_question(models, model):
    rng, accepted = random.Random(0), 0
    for _ in range(600):
        text = (question := rng.choice(models[model].questions)).text
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", rng.choice("abcdefghijklmnopqrstuvwxyz")]) + text[at + rng.randrange(2) :]
        try:
            assert match_question(text, models[model]) == question, text
            accepted += 1
        except QuestionError:
            pass
    assert accepted > 300
