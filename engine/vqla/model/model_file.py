"""The model file: standard ONNX whose metadata describes it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from vqla._util.files import file_version
from vqla.errors import VqlaError
from vqla.model.metadata import Description, check_format_version

FORMAT_VERSION = 2
INPUTS = ("picture", "questions")
SMALL_BYTES = 20e6

# The part of ONNX's schema that holds the metadata. Importing `onnx` for it would double the start-up time.
_SCHEMA = """
name: "metadata.proto"
message_type { name: "Model" field { name: "metadata_props" number: 14 label: LABEL_REPEATED type_name: "Entry" } }
message_type {
    name: "Entry"
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_STRING }
}
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_ModelProto: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Model"))


@dataclass(frozen=True)
class ModelFile:
    path: Path
    description: Description
    precision: str
    weights_sha256: str | None  # None for a checkpoint
    content: bytes | None = field(default=None, repr=False, compare=False)  # of a small file
    version: tuple[int, ...] = field(default=(), compare=False)  # of a large one, and of its weights

    @classmethod
    def read(cls, path: Path) -> Self:
        if path.suffix == ".engine":
            raise VqlaError(f"{path}: a TensorRT engine does not describe itself; give the ONNX file beside it")
        try:
            version = _version(path)
            model = _ModelProto.FromString(content := path.read_bytes())
            metadata = {entry.key: entry.value for entry in model.metadata_props}
            check_format_version(path, metadata["vqla.format_version"], FORMAT_VERSION)
            description = Description.from_json(metadata["vqla.description"])
            if name := metadata.get("vqla.weights_file"):
                beside = path.with_name(name)
                if not beside.is_file() or beside.stat().st_size < int(metadata["vqla.weights_file_bytes"]):
                    raise VqlaError(f"{path}: its weights, {beside}, are missing or cut off; copy that file too")
            kept = content if len(content) <= SMALL_BYTES and not name else None
            precision, weights = metadata["vqla.precision"], metadata["vqla.weights_sha256"]
            return cls(path.absolute(), description, precision, weights, kept, version)
        except (DecodeError, KeyError, ValueError, TypeError):
            raise VqlaError(f"{path}: not a vqla model, or cut off; give a file that vqla-export wrote") from None

    @property
    def is_small(self) -> bool:
        """So that copies of it, in memory or in the cache, cost little."""
        return self.content is not None

    def source(self) -> bytes | Path:
        """What to give a runtime, which is the very model that was read."""
        if self.content is None and self.version not in ((), _version(self.path)):
            raise VqlaError(f"{self.path}: has changed since it was opened; open it again")
        return self.content or self.path

    def metadata(self) -> dict[str, str]:
        return {
            "vqla.format_version": str(FORMAT_VERSION),
            "vqla.description": self.description.to_json(),
            "vqla.precision": self.precision,
            "vqla.weights_sha256": str(self.weights_sha256),
        }


def _version(path: Path) -> tuple[int, ...]:
    return tuple(part for file in (path, weights_file(path)) if file.exists() for part in file_version(file))


def weights_file(path: Path) -> Path:
    """Where export puts weights that are too large for the model file itself."""
    return path.with_name(f"{path.name}.data")
