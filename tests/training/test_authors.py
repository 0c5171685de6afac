import json
import os

import numpy as np
import pytest
import torch

from authors import write_made_up_checkpoint
from vqla import VqlaError
from vqla.imaging.images import read_image
from vqla.imaging.preprocessing import preprocess
from vqla_training.authors import IDENTIFYING_KEYS, load_authors_checkpoint


@pytest.mark.slow
@pytest.mark.parametrize("name", IDENTIFYING_KEYS.values())
@torch.no_grad()
def test_the_released_models_give_the_authors_outputs(shared, tmp_path, name):
    reference = json.loads((shared / f"reference/{name}.json").read_text())
    write_made_up_checkpoint(reference, path := tmp_path / "Best.pth")
    checkpoint = load_authors_checkpoint(path, shared / "reference/tokenizer")
    path.unlink()
    model, wrapper, description = checkpoint.model, checkpoint.training_wrapper(), checkpoint.description
    assert (description.architecture, len(description.questions), len(description.answers)) == (name, 17, 18)
    features = torch.from_numpy(np.load(shared / "reference/features.npy"))
    encoded = model.encode_questions(wrapper.tokens)
    for case in reference["cases"]:
        row = [question.text for question in description.questions].index(case["question"])
        assert checkpoint.text.tokens[row] == case["input_ids"]
        image, _ = preprocess(read_image(shared / "data" / case["frame"]), model.input_spec)
        found = model.encode_image(wrapper.normalise(torch.tensor(image)[None]))
        assert torch.allclose(found[0], features[case["features_row"]], atol=1e-3)
        logits, boxes, *_ = model.answer(found, encoded[[row]], wrapper.allowed[[row]])
        low, high = boxes.flatten().chunk(2)
        assert logits.flatten().tolist() == pytest.approx(case["logits"], abs=1e-3)
        assert torch.cat([(low + high) / 2, high - low]).tolist() == pytest.approx(case["box_cxcywh"], abs=1e-3)


def test_pickled_code_is_never_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"vit.norm.weight": MakesFolder()}, path := tmp_path / "Best.pth")
    with pytest.raises(VqlaError, match="pickled code is never run"):
        load_authors_checkpoint(path, tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("key", "has_tokenizer", "kept", "cause"),
    [
        ("fc.weight", True, 1, "its keys are not those of"),
        ("module.vit.norm.weight", False, 1, "gvle-lvit; add --tokenizer"),
        ("vit.norm.weight", True, 1, "not a whole gvle-lvit"),
        ("vit.norm.weight", True, 0.5, "not a whole PyTorch checkpoint"),
    ],
)
def test_other_files_are_refused(tmp_path, key, has_tokenizer, kept, cause):
    torch.save({key: torch.zeros(768)}, path := tmp_path / "Best.pth")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(VqlaError, match=cause):
        load_authors_checkpoint(path, tmp_path if has_tokenizer else None)
