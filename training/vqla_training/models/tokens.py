"""Turns the questions into token ids, once, when a model is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vqla.errors import VqlaError
from vqla_training.models.contract import PAD_TOKEN, QUESTION_TOKENS

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


@dataclass(frozen=True)
class TokenizedQuestions:
    vocabulary: list[str]
    tokens: list[list[int]]  # a row for each question


def tokenize(questions: Sequence[str], folder: Path | None = None) -> TokenizedQuestions:
    """Use the BERT tokenizer saved in `folder`, or one whose vocabulary is the questions' own words."""
    from transformers import BertTokenizer  # slow to import, and only training needs it

    if folder is None:
        splitter = BertTokenizer().backend_tokenizer
        text = splitter.normalizer.normalize_str(" ".join(questions))
        words = sorted({word for word, _ in splitter.pre_tokenizer.pre_tokenize_str(text)})
        tokenizer = BertTokenizer({word: number for number, word in enumerate((*SPECIAL_TOKENS, *words))})
    elif (folder / "vocab.txt").is_file() or (folder / "tokenizer.json").is_file():
        tokenizer = BertTokenizer.from_pretrained(folder)
    else:
        raise VqlaError(f"{folder}: has no vocab.txt; give the folder of a BERT tokenizer")

    rows: dict[tuple[int, ...], str] = {}
    for question in questions:
        row = tuple(tokenizer(question)["input_ids"])
        if len(row) > QUESTION_TOKENS:
            raise VqlaError(f"{question!r} is longer than {QUESTION_TOKENS} tokens; shorten the tool's name")
        if row in rows:
            raise VqlaError(f"the tokenizer cannot tell {rows[row]!r} from {question!r}; leave out --tokenizer")
        rows[row] = question
    return TokenizedQuestions(
        list(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))),
        [[*row, *[PAD_TOKEN] * (QUESTION_TOKENS - len(row))] for row in rows],
    )
