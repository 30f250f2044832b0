"""Known values of the ops that have no `Primitive`."""

import importlib
import pkgutil
from typing import Any

KNOWN: dict[str, Any] = {}
for _module in pkgutil.iter_modules(__path__):
    KNOWN |= getattr(importlib.import_module(f".{_module.name}", __name__), "KNOWN", {})
