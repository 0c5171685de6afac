import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from support import VARIANTS, tiny_checkpoint
from vqla import VqlaError
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.batches import TrainingScenes
from vqla_training.data.scenes import load_scenes
from vqla_training.evaluation.metrics import score
from vqla_training.evaluation.scoring import replies_of, run_inference, truth_of
from vqla_training.models import ARCHITECTURES
from vqla_training.models.feature_cache import FeatureCache
from vqla_training.models.rt.encoder import ImageEncoder
from vqla_training.models.rt.head import DetectionHead
from vqla_training.models.rt.training_conv import TrainingConv
from vqla_training.models.tokens import tokenize
from vqla_training.models.wrappers import InferenceWrapper

each_model = pytest.mark.parametrize("architecture", VARIANTS)


@pytest.fixture
def dataset(drawings):
    torch.manual_seed(0)
    return read_dataset(drawings)


def outputs_of(checkpoint, rows):
    spec = checkpoint.description.input_spec
    image = torch.randint(256, (spec.height, spec.width, 3), dtype=torch.uint8, generator=torch.manual_seed(1))
    with torch.no_grad():
        return torch.cat(InferenceWrapper(checkpoint.training_wrapper())(image, torch.tensor(rows))[:2], dim=1)


@each_model
def test_a_model_can_learn_a_small_batch(architecture, dataset, tmp_path):
    in_pairs = architecture != "vqla-rt"
    checkpoint = tiny_checkpoint(architecture, dataset, as_in_papers=in_pairs)
    description, wrapper = checkpoint.description, checkpoint.training_wrapper().train()
    scenes = load_scenes(dataset.frames[:4], description.input_spec)
    features, seen = FeatureCache.of(tmp_path, wrapper), None
    if features:  # an untrained backbone gives all images nearly the same features, so these stand in for them
        seen = np.random.default_rng(0).standard_normal(features.stacked([s.image for s in scenes]).shape, np.float32)
    samples = TrainingScenes(scenes, description, True, in_pairs=in_pairs, features=seen)
    batch = samples.collate([samples[0, number] for number in range(len(samples.samples))])
    optimizer, steps = (
        torch.optim.Adam(checkpoint.model.parameters(), fused=True),
        400 if architecture.startswith(("visualbert", "vqa-deit")) else 200,
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3 if in_pairs else 1.5e-3, total_steps=steps)
    for _ in range(steps):
        optimizer.zero_grad()
        wrapper(batch).backward()
        torch.nn.utils.clip_grad_norm_(checkpoint.model.parameters(), 1)  # a spike would let rounding decide the end
        optimizer.step()
        schedule.step()
    kept = (lambda image, rows=iter(seen): next(rows)) if features else None  # noqa: B008
    outputs = run_inference(InferenceWrapper(wrapper), [scene.image for scene in scenes], kept)
    truth = truth_of(scenes, description.questions, dataset)
    report = score(description.questions, truth, [replies_of(each, description) for each in outputs])
    assert report["all"]["delivered"]["accuracy"] == 1
    assert report["all"]["delivered"]["miou"] > 0.6
    assert in_pairs or report["location"]["presence_f1"] == 1


@each_model
@torch.no_grad()
def test_the_cached_form_equals_the_plain_one(architecture, dataset):
    """Plain: one frame and one question go through the whole unfolded model. Cached: the table, several at once."""
    checkpoint = tiny_checkpoint(architecture, dataset)
    model, wrapper, rows = checkpoint.model, checkpoint.training_wrapper().eval(), [3, 0, 1]
    scenes = load_scenes(dataset.frames[:2], model.input_spec)
    frames = wrapper.normalise(torch.tensor(np.stack([scene.image for scene in scenes])))

    def outputs(frames, encoded, rows):
        logits, boxes, *_ = model(frames, encoded, wrapper.allowed[rows])
        return torch.cat([logits.softmax(-1), boxes], dim=-1)

    plain = [
        [outputs(one[None], model.encode_questions(wrapper.tokens[[row]]), [row])[0, 0] for row in rows]
        for one in frames
    ]
    plain = torch.stack([torch.stack(each) for each in plain])
    with model.folded():
        cached = outputs(frames, InferenceWrapper(wrapper).table[rows], rows)
    assert torch.allclose(cached, plain, atol=1e-5)
    assert not torch.allclose(plain[0, 1], plain[0, 2], atol=1e-5)


@each_model
def test_a_question_gets_only_answers_that_it_was_trained_on(architecture, dataset):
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
        save_file(load_file(path), tmp_path / "later", file.metadata() | {"vqla.checkpoint_version": "3"})
    save_file(load_file(path), tmp_path / "foreign")
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-100])
    for name, cause in [("later", "format version 3"), ("foreign", "not a whole"), ("cut", "not a whole")]:
        with pytest.raises(VqlaError, match=f"{name}: .*{cause}"):
            Checkpoint.load(tmp_path / name)


def test_a_shaft_takes_the_name_of_its_own_jaws():
    head = DetectionHead(13, classes=2, anatomy=0, grid=(1, 4), spread=0.03)
    head.read.load_state_dict({"weight": torch.eye(13), "bias": torch.zeros(13)})
    boxes = torch.tensor([[0, 0.2, 0.5, 0.8]] * 2 + [[0.5, 0.2, 1, 0.8]] * 2)
    sides = (boxes - head.centres.repeat(1, 2)).abs().expm1().log()
    # Whether it is a centre, whether on a tool, its vote, and the two names: each shaft leans the wrong way.
    rest = torch.tensor([[3.0, 3, 0, 0, 1], [-3, 3, 4, 5, 0], [-3, 3, 4, 0, 5], [2, 3, 0, 1, 0]])
    cells = head(torch.cat([sides, rest, torch.zeros(4, 4)], dim=1)[None])
    assert cells.class_logits.argmax(1).tolist() == [[0, 0, 1, 1]]
    assert torch.allclose(head.instance_weights(cells.heatmap, cells.boxes) @ cells.boxes, boxes[1:3], atol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_weight_of_the_encoder_learns(dtype):
    encoder = ImageEncoder(ARCHITECTURES["vqla-rt"].presets["tiny"].changed({"slow_layer_share": 0.25}), False)
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        sum(level.float().square().mean() for level in encoder(torch.randn(4, 3, 96, 128))).backward()
    assert [name for name, weight in encoder.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 2)])
def test_the_quick_depthwise_gradient_is_pytorchs(kernel, stride):
    layer = torch.nn.Conv2d(4, 4, kernel, stride, kernel // 2, groups=4, bias=False)
    maps = torch.randn(2, 4, 9, 12, requires_grad=True)
    expected = torch.autograd.grad(layer(maps).square().sum(), (maps, layer.weight))
    TrainingConv.replace(layer, noise=0, share=1)
    torch.testing.assert_close(torch.autograd.grad(layer(maps).square().sum(), (maps, layer.weight)), expected)


def test_fine_tuning_on_fewer_tools_starts_by_finding_them():
    source = Checkpoint.load("drawings")
    questions = tuple(question for question in source.description.questions if question.subject == "scissors")
    text = tokenize([question.text for question in questions])
    tuned = Checkpoint.untrained("vqla-rt", source.model.config, questions, text, False)
    tuned.start_from(source)
    before, after = source.model.head.read.weight, tuned.model.head.read.weight
    assert torch.equal(after, before[[*range(7), *range(9, 14)]])  # the grasper and the hook came before the scissors
