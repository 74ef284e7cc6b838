"""Python runs this as it starts. It arms the guard, and then runs the sitecustomize that this one hides."""

import importlib.machinery
import importlib.util
import os
import sys

import kvcache_guard.hooks


def run_hidden() -> None:
    here = os.path.realpath(os.path.dirname(__file__))
    # One that comes earlier on the path has run already, and has called this one.
    places = [os.path.realpath(entry) for entry in sys.path]
    later = [place for place in places[places.index(here) if here in places else 0 :] if place != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__, later)
    if spec and spec.loader:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


kvcache_guard.hooks.install()
run_hidden()
