import importlib
import pkgutil

import pytest


@pytest.mark.parametrize("name", ["vqla", "vqla_training", "vqla_export"])
def test_every_module_imports_also_those_that_need_a_gpu_to_run(name):
    modules = [it.name for it in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}.")]
    assert len([importlib.import_module(module) for module in modules if not module.endswith("__main__")]) > 5
