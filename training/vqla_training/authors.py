"""Opens a `Best.pth` of the authors' code: GVLE-LViT, CAT-ViL, VisualBERT or VisualBERT ResMLP, on EndoVis-18."""

import pickle
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vqla._util.text import first_line
from vqla.errors import VqlaError
from vqla.model.metadata import Question
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.formats.endovis import ANSWERS, QUESTIONS, topic_of
from vqla_training.data.synonyms import synonyms_of
from vqla_training.models import ARCHITECTURES
from vqla_training.models.contract import QUESTION_TOKENS
from vqla_training.models.tokens import tokenize

CREDITS = "A checkpoint of the Surgical-VQLA or CAT-ViL code of Bai et al., for EndoVis-18-VQLA. Not a medical device."
IDENTIFYING_KEYS = {
    "vit.norm.weight": "gvle-lvit",
    "embeddings.mca_ed.enc_list.0.norm1.a_2": "cat-vil",
    "VisualBertEncoder.pooler.dense.weight": "visualbert",
    "VisualBertResMLPEncoder.pooler.dense.weight": "visualbert-resmlp",
}
UNUSED = r"position_ids|\.(cls_token|pos_embed|patch_embed|head)\b"
# Applied in order, to each key.
RENAMES = {
    r"^VisualBert\w*Encoder\.": "",
    r"^(vit|deit)\.": "encoder.",
    r"^pooler\.dense": "encoder.pooler",
    r"^encoder\.layer\.": "encoder.layers.",
    r"attention\.self": "attention.layer",
    r"attention\.output\.dense": "attention.layer.merge",
    r"attention\.output\.LayerNorm": "attention.norm",
    r"intermediate\.dense|output\.mlp_channels\.fc1|ffn\.mlp\.fc\.linear": "feed_forward.layer.0",
    r"output\.dense|output\.mlp_channels\.fc2|ffn\.mlp\.linear": "feed_forward.layer.2",
    r"output\.(LayerNorm|layerNorm2)": "feed_forward.norm",
    r"output\.linear_patches": "across_tokens.layer",
    r"output\.layerNorm1": "across_tokens.norm",
    r"^embeddings\.mca_ed\.enc_list": "co_attention.text",
    r"^embeddings\.mca_ed\.dec_list": "co_attention.image",
    r"mhatt2\.": "guided.layer.",
    r"mhatt1?\.": "attention.layer.",
    r"linear_q\b": "query",
    r"linear_k\b": "key",
    r"linear_v\b": "value",
    r"linear_merge": "merge",
    r"(co_attention\.image\.\d+)\.norm2": r"\1.guided.norm",
    r"(co_attention\.\w+\.\d+)\.norm[23]": r"\1.feed_forward.norm",
    r"(co_attention\.\w+\.\d+)\.norm1": r"\1.attention.norm",
    r"a_2$": "weight",
    r"b_2$": "bias",
    r"^embeddings\.gated_linear\.weights_hidden1": "fusion.text.weight",
    r"^embeddings\.gated_linear\.weights_hidden2": "fusion.image.weight",
    r"^embeddings\.gated_linear\.weight_sigmoid": "fusion.gate",
    r"^embeddings\.LayerNorm": "norm",
    r"word_embeddings": "words",
    r"visual_projection": "projection",
    r"^bbox_embed\.layers\.0": "box_features.0",
    r"^bbox_embed\.layers\.1": "box_features.2",
    r"^bbox_embed\.layers\.2": "box",
}


def load_authors_checkpoint(path: Path, tokenizer: Path | None) -> Checkpoint:
    """Their files hold no ResNet, which is ImageNet's and frozen, and no questions."""
    theirs = _read_tensors(path)
    architecture = next((name for key, name in IDENTIFYING_KEYS.items() if key in theirs), None)
    if architecture is None:
        raise VqlaError(
            f"{path}: its keys are not those of {', '.join(IDENTIFYING_KEYS.values())}; give their Best.pth"
        )
    if tokenizer is None:
        raise VqlaError(f"{path}: is the authors' {architecture}; add --tokenizer with the folder of its vocab.txt")
    try:
        weights = _converted(theirs)
        words, (answers, _) = len(weights["embeddings.words.weight"]), weights["classifier.weight"].shape
    except (KeyError, RuntimeError) as error:
        raise VqlaError(f"{path}: is not a whole {architecture} ({first_line(error)}); copy it again") from None
    if answers != len(ANSWERS):
        raise VqlaError(f"{path}: has {answers} answers, and EndoVis-18 has {len(ANSWERS)}; only that set is known")
    text = tokenize(QUESTIONS, tokenizer)
    if len(text.vocabulary) != words:
        raise VqlaError(f"{tokenizer}: has {len(text.vocabulary)} tokens, and {path} has {words}; give its own")

    full: Any = ARCHITECTURES[architecture].presets["full"]
    config = full.changed({"encoder": full.encoder.partition(".")[0]})  # its pretrained weights would be replaced
    checkpoint = Checkpoint.untrained(architecture, config, _questions(), text, pretrained=True)
    weights |= {key: value for key, value in checkpoint.model.state_dict().items() if key.startswith("image_encoder.")}
    try:
        checkpoint.model.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        cause = " ".join(str(error).split()[6:40])
        raise VqlaError(f"{path}: is not the released {architecture} ({cause}); only that size is known") from None
    checkpoint.model.eval()
    return replace(checkpoint, description=replace(checkpoint.description, credits=CREDITS))


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise VqlaError(
            f"{path}: is not a file of tensors alone, and pickled code is never run; save the model's state_dict()"
        ) from None
    except (RuntimeError, EOFError, OSError, KeyError, IndexError, ValueError):
        raise VqlaError(f"{path}: not a whole PyTorch checkpoint; copy it again") from None
    items = state.items() if isinstance(state, dict) else ()
    # DataParallel puts its own name before each key.
    return {str(key).removeprefix("module."): value for key, value in items if isinstance(value, Tensor)}


def _converted(theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for key, value in theirs.items():
        if not re.search(UNUSED, key):
            for pattern, replacement in RENAMES.items():
                key = re.sub(pattern, replacement, key)
            weights[key] = value.float()

    def table(name: str) -> Tensor:
        return weights.pop(f"embeddings.{name}_embeddings.weight")

    # Rows that are added to every token are one offset.
    weights["embeddings.positions"] = table("position")[:QUESTION_TOKENS] + table("token_type")[0]
    offset = table("visual_position")[0] + table("visual_token_type")[1]
    weights["embeddings.projection.bias"] = weights["embeddings.projection.bias"] + offset
    if "fusion.gate" in weights:
        weights["fusion.gate"] = weights["fusion.gate"].view(2, QUESTION_TOKENS, -1)
    return weights


def _questions() -> tuple[Question, ...]:
    """Any of them may get any answer, and none gets not-visible."""
    topics = {text: topic_of(text) for text in QUESTIONS}
    tools = {topic.subject for topic in topics.values() if topic.subject}
    return tuple(
        Question(text, kind, subject, synonyms_of(subject, tools) if subject else (), ANSWERS)
        for text, (kind, subject) in topics.items()
    )
