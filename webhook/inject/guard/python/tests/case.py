"""What all of the guard's tests need."""

import contextlib
import io
import math
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import files
from kvcache_guard import hub, identity, weights


class Case(unittest.TestCase):
    def enter(self, context):
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def setUp(self):
        self.root = Path(self.enter(tempfile.TemporaryDirectory()))
        self.log = self.enter(contextlib.redirect_stderr(io.StringIO()))
        self.enter(mock.patch.object(identity, "resolved", []))
        self.started(math.inf)

    def started(self, moment):
        for module in (weights, hub):
            self.enter(mock.patch.object(module, "STARTED", moment))

    def model(self, folder, tensors=files.TENSORS, name="model.safetensors"):
        path = self.root / folder
        path.mkdir(parents=True, exist_ok=True)
        files.WRITERS[name](path / name, tensors)
        return path
