"""The papers' equations, worked out with NumPy on small tensors."""

import numpy as np
import pytest
import torch
from torch import nn

from vqla_training.data.batches import UNKNOWN, Targets
from vqla_training.models import ARCHITECTURES
from vqla_training.models.contract import Prediction, TaskSpec
from vqla_training.models.papers.bilinear import BlockTucker
from vqla_training.models.papers.dmpl import TextualPrompter, VisualPrompter
from vqla_training.models.papers.fusions import Aff, Iaff

CONFIG = ARCHITECTURES["dmpl"].presets["tiny"]
WIDTH = CONFIG.channels


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def tokens(count):
    return torch.randn(1, 1, count, WIDTH)


def softmax(values, axis):
    powers = np.exp(values - values.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def cross(queries, others):
    queries, others = (np.asarray(each)[0, 0] for each in (queries, others))
    return softmax(queries @ others.T / np.sqrt(WIDTH), 1) @ others


def same(actual, expected):
    np.testing.assert_allclose(np.squeeze(actual.numpy()), np.squeeze(np.asarray(expected)), atol=1e-4)


def build(name, answers=5, **changes):
    architecture = ARCHITECTURES[name]
    task = TaskSpec((), tuple(map(str, range(answers))), [], "123456789")
    return architecture.model(architecture.presets["tiny"].changed(changes), task, False).eval()


def test_the_visual_prompter_follows_equations_1_to_4():
    prompter, image, prompts = VisualPrompter(CONFIG).eval(), tokens(25), tokens(3)
    v_s, b_d = prompter.image(image).numpy(), prompter.downsample(prompter.prompts(prompts))
    v_m = v_s * softmax(v_s, 2) * prompter.smoothing.item()
    o, y = prompter(image, prompts)
    same(o, v_m + cross(v_m, b_d))
    same(y, cross(b_d, v_m))


def test_the_textual_prompter_follows_equations_6_to_9():
    prompter, image, text, prompts = TextualPrompter(CONFIG, 3).eval(), tokens(25), tokens(25), tokens(3)
    q_s, l_s = prompter.text(text), prompter.prompts(prompts)
    upsampled = prompter.upsample.weight @ l_s + prompter.upsample.bias[:, None]
    q_a = prompter.align_text(q_s, image)
    c, r, g = prompter(image, text, prompts)
    same(c, prompter.align_prompts(upsampled, q_a))
    same(r - q_s, cross(q_a, q_s))
    same(g - upsampled, cross(c, l_s))


def test_dmpl_iterates_and_fuses_as_equations_5_10_and_11_say():
    model, calls = build("dmpl", iterations=6), {}
    for name, module in model.named_modules():
        module.register_forward_hook(lambda _, inputs, output, name=name: calls.update({name: (inputs, output)}))
    features = torch.randn(1, 25, model.image_encoder.features)
    model.answer(features, model.encode_questions(torch.randint(9, (1, 25))), torch.zeros(1, 5))
    for side in ("visual", "textual"):
        for step in range(5):
            assert all(map(torch.equal, calls[f"{side}.{step}"][1], calls[f"{side}.{step + 1}"][0]))
    same(calls["textual.0"][0][0], model.embeddings.image(features))  # only the first round sees the image
    (o_6, y_6), (_, r_6, g_6) = calls["visual.5"][1], calls["textual.5"][1]
    fused = calls["norm"][0][0]
    m_6 = model.guided(o_6, model.guided.memory(r_6))
    same(fused, model.outer(m_6, model.inner(m_6, r_6)) + y_6.mean(2) + g_6)


def test_prompts_are_the_three_likeliest_answers_and_none_that_is_forbidden():
    model = build("dmpl")
    features, parts = torch.randn(1, 25, model.image_encoder.features), model.prompter.encode(torch.randint(9, (1, 25)))
    boxes, labels = model.prompts(features, [part[None] for part in parts], torch.tensor([[-1e4, 0, -1e4, 0, -1e4]]))
    likeness = nn.functional.cosine_similarity(labels[0, 0, :2, None], model.prompter.classifier.weight, dim=-1)
    assert set(likeness.argmax(-1).tolist()) == {1, 3} and likeness.amax(-1).min() > 0.999
    assert boxes[0, 0, :2].any() and not boxes[0, 0, 2].any() and not labels[0, 0, 2].any()


@pytest.mark.parametrize("kind", [Aff, Iaff])
def test_attentional_fusion_shares_each_number_between_the_two_sides(kind):
    fusion, x, y = kind(CONFIG).eval(), tokens(25), tokens(25)
    mixed = x + y
    for attention in fusion.attentions:
        share = torch.sigmoid(attention.local(mixed[0, 0]) + attention.whole(mixed[0].mean(1)))
        mixed = share * x + (1 - share) * y
    same(fusion(x, y), mixed)
    assert len(fusion.attentions) == (2 if kind is Iaff else 1)


def test_block_tucker_is_a_bilinear_form_in_each_chunk():
    fusion, question, image = BlockTucker(WIDTH), torch.randn(1, WIDTH), tokens(1)
    x, y = fusion.text(question).view(16, -1), fusion.image(image).view(16, -1)
    product = torch.einsum("ci,cj,cijk->ck", x, y, fusion.core)
    assert torch.equal(fusion(fusion.encode(question)[None], image).sign().flatten(), product.sign().flatten())


@pytest.mark.parametrize(("giou", "expected"), [(False, np.log(5) + 0.2), (True, np.log(5) + 0.2 + 1)])
def test_the_loss_is_against_the_nearest_tool(giou, expected):
    """The nearer box only touches the predicted one, so their GIoU is 0."""
    boxes = torch.tensor([[[[0.7, 0.7, 0.9, 0.9], [0.2, 0.0, 0.4, 0.2]]]])
    yes = torch.ones(1, 1, dtype=torch.bool)
    targets = Targets(torch.tensor([[[UNKNOWN, 2]]]), boxes, yes[..., None].expand(1, 1, 2), yes, ~yes, None)
    prediction = Prediction(torch.zeros(1, 1, 5), torch.tensor([[[0.0, 0.0, 0.2, 0.2]]]))
    assert build("gvle-lvit", giou=giou).loss(prediction, targets).item() == pytest.approx(expected, abs=1e-4)
