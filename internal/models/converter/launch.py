"""Run llama.cpp's converter with code from model repositories disabled.

Usage: launch.py MODULE_PATHS SCRIPT [ARGUMENT...]
"""

import os
import runpy
import sys
from typing import NoReturn

from transformers import dynamic_module_utils


def reject_repository_code(*_args: object, **_kwargs: object) -> NoReturn:
    """Exit in a way that the converter's `except Exception` clauses do not catch."""
    sys.exit("\n\nThe model needs Python code from its repository, which Hearth never runs. Use a GGUF of it.")


# The converter passes trust_remote_code=True for some architectures. Every such
# import goes through these functions; getattr fails if a release renames one.
for function_name in ("get_cached_module_file", "get_class_in_module"):
    getattr(dynamic_module_utils, function_name)
    setattr(dynamic_module_utils, function_name, reject_repository_code)

sys.path[:0] = sys.argv[1].split(os.pathsep)
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
