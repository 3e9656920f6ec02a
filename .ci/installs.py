"""Check that the project installs where its users are, and runs from there.

It needs uv and git, and reaches the package index, which is why it is no part of the tests.
"""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
PINS = ["--constraint", ROOT / "envs/pins.txt"]
WINDOWS_ARM, WINDOWS_X64 = "aarch64-pc-windows-msvc", "x86_64-pc-windows-msvc"
LINUX_ARM, MAC_ARM = "aarch64-manylinux_2_34", "aarch64-apple-darwin"
# A Snapdragon laptop runs the workflow in x64 Python, and the workers in its own.
RESOLVED = {
    "envs/worker.txt": (WINDOWS_ARM, LINUX_ARM, MAC_ARM),
    "pyproject.toml": (WINDOWS_X64, LINUX_ARM, MAC_ARM),
}
# It is published only as source, but is pure Python and needs no compiler.
FROM_WHEELS = ["--only-binary", ":all:", "--no-binary", "connection-pool"]


def run(*command: object, **options: object) -> str:
    return subprocess.check_output(list(map(str, command)), encoding="utf-8", **options)


def requirements_in(file: str, **variables: str) -> str:
    if file != "pyproject.toml":
        return (ROOT / file).read_text(encoding="utf-8")
    metadata = run(
        sys.executable, "-m", "hatchling", "metadata", cwd=ROOT, env=os.environ | variables
    )
    return "\n".join(json.loads(metadata)["dependencies"])


def resolve(requirements: str, platform: str, python: str) -> str:
    where = ["--python-platform", platform, "--python-version", python]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return run(
        *UV, "pip", "compile", "-", *PINS, *FROM_WHEELS, *where, input=requirements, env=environment
    )


def resolve_from_wheels() -> None:
    for file, platforms in RESOLVED.items():
        requirements = requirements_in(file)
        for platform in platforms:
            for python in ("3.12", "3.13"):
                found = resolve(requirements, platform, python)
                assert ("onnxruntime-qnn==" in found) == (platform != MAC_ARM), found
                print(f"{file} resolves from wheels for {platform}, Python {python}")


def resolve_for_older_glibc(scratch: Path) -> None:
    """As on RHEL 9. A module called _manylinux is the standard way to rule newer wheels out."""
    rule = "def manylinux_compatible(major, minor, arch): return minor <= 34"
    (scratch / "_manylinux.py").write_text(rule, encoding="utf-8")
    requirements = requirements_in("pyproject.toml", PYTHONPATH=str(scratch))
    resolve(requirements, "x86_64-manylinux_2_34", "3.11")
    print("pyproject.toml resolves from wheels for glibc 2.34")


def environment_with(folder: Path, *requirements: object) -> Path:
    run(*UV, "venv", "--python", sys.executable, folder)
    run(*UV, "pip", "install", "--compile-bytecode", "--python", folder, *PINS, *requirements)
    return folder


def run_quick(environment: Path, folder: Path, **variables: str) -> str:
    folder.mkdir()
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(environment / "bin/npubench", "run", "quick", cwd=folder, env=clean | variables)
    with (folder / "results/quick/summary.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["status"] for row in rows} == {"ok"}, rows
    assert {row["device"] for row in rows} == {"cpu", "npu"}
    print(f"The quick study has {len(rows)} good cells from: {environment.name}")
    return (folder / "results/quick/manifest.json").read_text(encoding="utf-8")


def start_with_oldest_typer(environment: Path) -> None:
    """Older ones accept the current click, and then crash with it."""
    (least,) = re.findall(r'"typer>=(.*)"', (ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    run(*UV, "pip", "install", "--python", environment, f"typer=={least}")
    assert "--must-detect" in run(environment / "bin/npubench", "compare", "--help")
    print(f"The commands start with typer {least}")


def install_and_run(scratch: Path) -> None:
    run(*UV, "build", "--wheel", "--out-dir", scratch, ROOT)
    wheel = environment_with(scratch / "a wheel", *scratch.glob("*.whl"))
    worker = environment_with(scratch / "the worker's", "--requirement", ROOT / "envs/worker.txt")
    manifest = run_quick(wheel, scratch / "stüdy one", NPUBENCH_PYTHON=str(worker))
    assert '"npu: onnxruntime-qnn"' in manifest, "the workers did not run in their own Python"
    start_with_oldest_typer(wheel)
    run_quick(environment_with(scratch / "a git URL", f"git+{ROOT.as_uri()}"), scratch / "two")


if __name__ == "__main__":
    resolve_from_wheels()
    with tempfile.TemporaryDirectory() as name:
        resolve_for_older_glibc(Path(name))
        install_and_run(Path(name))
