"""Hand a study to Snakemake, as the commands do."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from npubench.paths import SHOW_KEY, SNAKEFILE, STUDY_KEY
from npubench.privacy import without_gaps

_PATH_KEYS = ("model", "inputs", "calibration")


def write_study(study: Mapping[str, Any], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)

    def from_here(path: str) -> str:
        """The folder may be published, and an absolute path often holds the user's name."""
        with contextlib.suppress(ValueError):
            if Path(path).is_absolute() and Path(path).exists():
                real = Path(path).parent.resolve() / Path(path).name
                return Path(os.path.relpath(real, folder.resolve())).as_posix()
        return path

    sweeps = [
        sweep | {key: list(map(from_here, sweep[key])) for key in _PATH_KEYS if key in sweep}
        for sweep in study["sweeps"]
    ]
    text = yaml.safe_dump(
        without_gaps({**study, "sweeps": sweeps}), sort_keys=False, allow_unicode=True
    )
    (folder / "study.yaml").write_text(text, encoding="utf-8")
    return folder / "study.yaml"


def run(study: Path, flags: Sequence[str], shown: Sequence[str]) -> int:
    """Returns the exit status. `shown` names the texts beside the report to print at the end."""
    flags = list(flags)
    # A second --config would replace the first, so ours join the user's.
    given = next((flag for flag in ("--config", "-C") if flag in flags), None)
    if given is None:
        flags.append(given := "--config")
    moved = any(flag == "-d" or flag.startswith("--directory") for flag in flags)
    # As lists, because Snakemake would read a bare name such as `1.10` as a number.
    ours = {STUDY_KEY: [(study.absolute() if moved else study).as_posix()], SHOW_KEY: list(shown)}
    position = flags.index(given) + 1
    flags[position:position] = [f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in ours.items()]
    command = [sys.executable, "-m", "snakemake", "-s", str(SNAKEFILE), *flags]
    # With nothing to show, the caller does the talking, unless the run fails.
    with subprocess.Popen(command, stderr=None if shown else subprocess.PIPE) as child:
        # Ctrl-C reaches Snakemake too, which needs a moment to tidy up.
        before = (
            signal.signal(signal.SIGINT, signal.SIG_IGN),
            signal.signal(signal.SIGTERM, lambda *_: child.terminate()),
        )
        _, held_back = child.communicate()
    if child.returncode and held_back:
        sys.stderr.buffer.write(held_back)
    signal.signal(signal.SIGINT, before[0])
    signal.signal(signal.SIGTERM, before[1])
    return child.returncode
