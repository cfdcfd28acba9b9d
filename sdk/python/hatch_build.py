"""Builds the wheel's two packages: hearth from hearth.py, and hearth_api from the contract."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateClientHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source_directory = Path(self.root)
        repository_root = source_directory.parents[1]
        self.temporary_directory = TemporaryDirectory()
        output_directory = Path(self.temporary_directory.name)
        arguments = [
            f"--path={repository_root / 'api/openapi.yaml'}",
            f"--output-path={output_directory / 'hearth_api'}",
            f"--custom-template-path={source_directory / 'templates'}",
            "--meta=none",
            "--fail-on-warning",
        ]
        # The generator formats its output with the ruff of the build environment.
        search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
        environment = os.environ | {"PATH": search_path, "RUFF_NO_CACHE": "true"}
        subprocess.run(
            [sys.executable, "-m", "openapi_python_client", "generate", *arguments], check=True, env=environment
        )
        (output_directory / "hearth").mkdir()
        (source_directory / "hearth.py").copy(output_directory / "hearth/__init__.py")
        for package in ("hearth", "hearth_api"):
            (output_directory / package / "py.typed").touch()
            build_data["force_include"][str(output_directory / package)] = package
        build_data["extra_metadata"][str(repository_root / "LICENSE")] = "LICENSE"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.temporary_directory.cleanup()
