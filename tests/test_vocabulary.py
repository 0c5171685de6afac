import ast
from collections import Counter

from support import ROOT


def test_no_two_classes_share_a_name():
    sources = [path for folder in ("engine", "training", "export") for path in (ROOT / folder).rglob("*.py")]
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 100 and [name for name, count in names.items() if count > 1] == []
