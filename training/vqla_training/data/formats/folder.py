"""What a folder's names say: where a label's image is, and which split and video it belongs to."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePath, PureWindowsPath
from urllib.parse import unquote

from vqla.imaging.images import IMAGE_SUFFIXES
from vqla_training.data.formats.text import read_lines

SPLIT_WORDS = {"train": "train(?:ing|val)?", "val": "val(?:id(?:ation)?)?", "test": "test(?:ing)?"}
FEW = 8  # images of one name, which are all compared
MASK_FOLDERS = {"masks", "mask", "segmentationclass", "segmentationobject"}
# Words in a path that do not tell one video from another.
_COMMON = "|".join(
    [
        r"(?:jpeg)?images?|imgs?|(?:key)?frames?|images?|pics?|photos?|data|default|obj|coco|left|right|dsc",
        r"screenshot|snapshot|vlcsnap",
        *(rf"(?:{words})(?:20\d\d)?" for words in SPLIT_WORDS.values()),
    ]
)


def split_named(path: PurePath) -> str | None:
    """The split that the last telling word of `path` names."""
    for word in reversed(re.findall("[a-z]+", str(path).lower())):
        for split, words in SPLIT_WORDS.items():
            if re.fullmatch(words, word):
                return split
    return None


def video_named(image: PurePath) -> str | None:
    """`v09` for `images/v09_046050.jpg`, and `case021` for `CASE021/00001.jpg`."""
    stem = re.sub(r"_[a-z]+\.rf\.\w+$", "", image.stem.lower())  # Roboflow's suffix
    stem = (
        re.sub(r"^[0-9a-f]{8}(-|__)(?=.*[a-z])", "", stem) if not re.match(r"(19|20)\d{6}", stem) else stem
    )  # Label Studio's prefix
    numbered = re.fullmatch(r"(.*?)\d+", stem)
    prefix = numbered[1] if numbered and re.search("[a-z]", numbered[1]) else ""
    words = re.split(r"[\W_]+", f"{image.parent} {prefix}".lower())
    return "_".join(word for word in words if word and not re.fullmatch(_COMMON, word)) or None


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def files(self, *suffixes: str) -> list[Path]:
        return [path for path in self._files if path.suffix.lower() in suffixes]

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in self.files(*IMAGE_SUFFIXES) if not self.is_mask(path)]

    def is_mask(self, path: Path) -> bool:
        return not MASK_FOLDERS.isdisjoint(_parts(self._inside(path).parent))

    def image_for(self, labels: Path, name: str) -> Path | None:
        """The image called `name`, with any suffix, that lies nearest to the file that labels it."""
        if link := re.search(r"/local-files/?\?d=/?(.+)", name):  # Label Studio's address for a file on its server
            name = f"/{unquote(link[1])}"
        given = PureWindowsPath(name)  # which takes either kind of slash
        stem = (given.stem if given.suffix.lower() in IMAGE_SUFFIXES else given.name).lower()
        candidates = self._by_stem.get(stem, {})
        place, split = _parts(self._inside(labels).parent) | _parts(given.parent), split_named(self._inside(labels))
        is_exporters_path = given.root or ".." in given.parts or "upload" in given.parts
        if video_named(given.parent / "0") and not (is_exporters_path and given.parent.name.lower() not in candidates):
            found = candidates.get(given.parent.name.lower(), [])  # another video's frame of that number is not it
        else:  # the nearest shares a folder's name, and the rarest name tells most
            sharing = sorted(filter(None, map(candidates.get, place)), key=len)
            found = sharing[0] if sharing and len(candidates[""]) > FEW else candidates.get("", [])

        def nearness(path: Path) -> tuple[int, bool, bool]:
            inside = self._inside(path)
            return len(place & _parts(inside.parent)), split_named(inside.parent) == split, path.name == given.name

        best = sorted(found, key=nearness, reverse=True)
        if best[1:] and nearness(best[0]) == nearness(best[1]):
            raise ValueError(f"{name!r} could be {best[0]} or {best[1]}")
        return best[0] if best else None

    def split_of(self, image: Path, labels: Path) -> str | None:
        """By the lists `train.txt`, `val.txt` and `test.txt`, or else by folder. None if the lists leave it out."""
        if not self._listed:
            return split_named(self._inside(labels).parent) or split_named(self._inside(image).parent) or "train"
        splits = self._listed.get(image, set())
        if len(splits) > 1:
            raise ValueError(f"{image.name} is listed in both {' and '.join(sorted(splits))}")
        return next(iter(splits), None)

    def listed_in(self, path: Path) -> list[Path]:
        return list(filter(None, (self.image_for(path, line) for _, line in read_lines(path))))

    def video_of(self, image: Path) -> str | None:
        return video_named(self._inside(image))

    def _inside(self, path: Path) -> Path:
        return path.relative_to(self.root) if path.is_relative_to(self.root) else Path(path.name)

    @cached_property
    def _files(self) -> list[Path]:
        return _walk(self.root)

    @cached_property
    def _by_stem(self) -> dict[str, dict[str, list[Path]]]:
        """Then by each folder above them, and all under "". A folder of labels alone has its images beside it."""
        beside = (self.root.resolve().parent / name for name in ("images", "JPEGImages"))
        by_stem: defaultdict[str, defaultdict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for path in self.images or [path for folder in beside for path in _walk(folder)]:
            for part in {"", *_parts(self._inside(path).parent if self.images else path.parent)}:
                by_stem[path.stem.lower()][part].append(path)
        return dict(by_stem)

    @cached_property
    def _listed(self) -> dict[Path, set[str]]:
        named = [path for path in self.files(".txt") if re.fullmatch("|".join(SPLIT_WORDS.values()), path.stem.lower())]
        named = [path for path in named if path.parent.name == "Main"] or named  # VOC has other tasks' lists too
        if any(path.stem.lower() == "train" for path in named):
            named = [path for path in named if path.stem.lower() != "trainval"]
        listed = defaultdict(set)
        for path in named:
            for image in self.listed_in(path):
                listed[image].add(str(split_named(Path(path.stem))))
        return listed


def _parts(path: PurePath) -> set[str]:
    return {part.lower() for part in path.parts if part != ".."}


def _walk(folder: Path) -> list[Path]:
    """Through links too, and past what macOS and editors hide."""
    walk = os.walk(folder, followlinks=True)
    paths = (Path(parent, name) for parent, _, names in walk for name in names)
    return sorted(path for path in paths if not re.search(r"(^|/)(\.|__MACOSX)", path.relative_to(folder).as_posix()))
