"""Installs the stand-ins that STAND_IN_KERNELS names, in every Python process of an engine's Pod.

The engines' wheels are built for CUDA. These modules replace their native kernels with plain torch, and
leave the servers, schedulers, block hashes and Mooncake connectors as they are. They patch private
names, so they hold only for the pinned versions.
"""

import importlib
import os

for name in os.environ.get("STAND_IN_KERNELS", "").split():
    importlib.import_module(name)
