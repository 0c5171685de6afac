import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from support import tiny_checkpoint
from vqla import Question, VqlaError
from vqla.images import read_image
from vqla.picture import prepare
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.augment import Augmentation
from vqla_training.data.batches import TrainingScenes
from vqla_training.data.scenes import load_scenes
from vqla_training.evaluation import replies_of, run_answerer, truth_of
from vqla_training.metrics import score
from vqla_training.models import ARCHITECTURES
from vqla_training.models.answerer import Answerer
from vqla_training.tokens import tokenize

each_model = pytest.mark.parametrize("architecture", ARCHITECTURES)


@pytest.fixture
def dataset(drawings):
    torch.manual_seed(0)
    return read_dataset(drawings)


def outputs_of(checkpoint, rows):
    spec = checkpoint.description.picture
    picture = torch.randint(256, (spec.height, spec.width, 3), dtype=torch.uint8, generator=torch.manual_seed(1))
    with torch.no_grad():
        return torch.cat(Answerer(checkpoint.questioned())(picture, torch.tensor(rows))[:2], dim=1)


@pytest.mark.slow
@each_model
def test_a_model_can_learn_a_small_batch(architecture, dataset):
    checkpoint = tiny_checkpoint(architecture, dataset)
    description, questioned = checkpoint.description, checkpoint.questioned().train()
    scenes = load_scenes(dataset.frames[:4], description.picture)
    batch = TrainingScenes(scenes, description, Augmentation(), True, 0).collate(scenes)
    optimizer = torch.optim.Adam(checkpoint.model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-4, total_steps=400)
    for _ in range(400):
        optimizer.zero_grad()
        questioned(*batch).backward()
        optimizer.step()
        schedule.step()
    outputs = run_answerer(Answerer(questioned), [scene.picture for scene in scenes])
    truth = truth_of(scenes, description.questions, dataset)
    location = score(description.questions, truth, [replies_of(each, description) for each in outputs])["location"]
    assert location["delivered"]["accuracy"] == location["presence_f1"] == 1
    assert location["delivered"]["miou"] > 0.6


@each_model
def test_an_answer_depends_neither_on_other_questions_nor_on_folding(architecture, dataset):
    checkpoint = tiny_checkpoint(architecture, dataset)
    together = outputs_of(checkpoint, [0, 1, 2, 3])
    with checkpoint.model.folded():
        assert torch.allclose(outputs_of(checkpoint, [3, 1]), together[[3, 1]], atol=1e-5)
    assert not torch.allclose(together[0], together[1], atol=1e-5)


@each_model
def test_a_question_gets_only_answers_that_it_was_taught(architecture, dataset):
    checkpoint = tiny_checkpoint(architecture, dataset)
    for row, question in enumerate(checkpoint.description.questions):
        chances = dict(zip(checkpoint.description.answers, outputs_of(checkpoint, [row])[0].tolist(), strict=False))
        assert {answer for answer, chance in chances.items() if chance > 0} == set(question.answers)


@each_model
def test_a_checkpoint_opens_whole(architecture, dataset, tmp_path):
    checkpoint = tiny_checkpoint(architecture, dataset)
    checkpoint.save(tmp_path / "model.safetensors")
    loaded = Checkpoint.load(tmp_path / "model.safetensors")
    assert (loaded.description, loaded.text) == (checkpoint.description, checkpoint.text)
    assert torch.equal(outputs_of(loaded, [0, 4]), outputs_of(checkpoint, [0, 4]))


def test_bad_checkpoints_are_refused(dataset, tmp_path):
    tiny_checkpoint("vqla-rt", dataset).save(path := tmp_path / "model.safetensors")
    with safe_open(path, "pt") as file:
        save_file(load_file(path), tmp_path / "later", file.metadata() | {"vqla.checkpoint_version": "2"})
    save_file(load_file(path), tmp_path / "foreign")
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-100])
    for name, cause in [("later", "format version 2"), ("foreign", "not a whole"), ("cut", "not a whole")]:
        with pytest.raises(VqlaError, match=f"{name}: .*{cause}"):
            Checkpoint.load(tmp_path / name)


def made_up_weight(key, shape, mean, std):
    weight = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(shape, dtype=np.float32)
    return torch.from_numpy(weight).mul_(std).add_(mean)


@pytest.mark.slow
def test_gvle_lvit_gives_the_authors_outputs(shared):
    reference = json.loads((shared / "reference/gvle-lvit.json").read_text())
    features = torch.from_numpy(np.load(shared / "reference/features.npy"))
    texts = list(dict.fromkeys(case["question"] for case in reference["cases"]))
    text = tokenize(texts, shared / "reference/tokenizer")
    questions = tuple(Question(each, "state", answers=tuple(map(str, range(18)))) for each in texts)
    # The transformer's pretrained weights would only be overwritten, so it is named without them.
    config = replace(ARCHITECTURES["gvle-lvit"].presets["full"], transformer="vit_base_patch16_224")
    checkpoint = Checkpoint.untrained("gvle-lvit", config, questions, text, pretrained=True)
    model, questioned = checkpoint.model, checkpoint.questioned().eval()
    with torch.no_grad():
        for key, weight in model.state_dict().items():
            if not key.startswith("backbone."):
                weight.copy_(made_up_weight(key, **reference["weights"][key]))
        encoded = model.encode_questions(questioned.tokens)
        for case in reference["cases"]:
            row = texts.index(case["question"])
            assert text.tokens[row] == case["input_ids"]
            picture, _ = prepare(read_image(shared / "data" / case["frame"]), model.picture)
            frames = questioned.normalise(torch.tensor(picture)[None])
            assert torch.allclose(model.visual_tokens(frames)[0], features[case["features_row"]], atol=1e-3)
            logits, boxes, _ = model(frames, encoded[row : row + 1], questioned.allowed[:1])
            low, high = boxes.flatten().chunk(2)
            assert logits.flatten().tolist() == pytest.approx(case["logits"], abs=1e-3)
            assert torch.cat([(low + high) / 2, high - low]).tolist() == pytest.approx(case["box_cxcywh"], abs=1e-3)
