"""Imports a model's file, and lets it import its neighbours."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib import machinery
from typing import Any


class UncachedLoader(machinery.SourceFileLoader):
    """Writes no __pycache__, which the repository would take for a change to the model."""

    def set_data(self, *_: Any, **__: Any) -> None:
        pass


def import_model(path: str, version_dir: str) -> Any:
    model_dir = os.path.dirname(version_dir)
    finder = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (UncachedLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )

    def within_repository(folder: str) -> Any:
        if not os.path.join(os.path.abspath(folder), "").startswith(os.path.join(os.path.dirname(model_dir), "")):
            raise ImportError
        return finder(folder)

    sys.path_hooks.insert(0, within_repository)
    # They come last, as in Triton, so that a file of the model's cannot hide an installed package.
    sys.path += dict.fromkeys([os.path.dirname(path), version_dir, model_dir])
    # As in Triton the version's folder is the package, which lets `from . import helper` work.
    package = machinery.ModuleSpec(os.path.basename(version_dir), None, is_package=True)
    package.submodule_search_locations = [os.path.dirname(path)]
    sys.modules[package.name] = importlib.util.module_from_spec(package)
    loader = UncachedLoader(f"{package.name}.{os.path.splitext(os.path.basename(path))[0]}", path)
    spec: Any = importlib.util.spec_from_loader(loader.name, loader)
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
