"""The far end of an ssh link: it takes files and tasks on its input, and answers on its output.

A request is a line of JSON, followed by `size` bytes.
"""

import hashlib
import json
import os
import queue
import shutil
import sys
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

from npubench.errors import StoppedError
from npubench.execution.children import Children
from npubench.execution.pool import Pool
from npubench.store import atomic
from npubench.worker.protocol import unpacked

# Starts each answer, since a login script may print anything.
MARK = "npubench-agent "
_HASHES = ".hashes.json"
_CHUNK, _STALE_S = 1 << 20, 7 * 24 * 3600


def serve(root: Path) -> None:
    """`root` keeps the files that were sent."""
    for old in root.glob("tmp/*"):
        if time.time() - old.stat().st_mtime > _STALE_S:
            shutil.rmtree(old, ignore_errors=True)
    batches: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Batches run beside the reading, so that the end of the link is seen at once.
    threading.Thread(target=_work, args=(batches, root), daemon=True).start()
    _answer(ready=True)
    source = sys.stdin.buffer
    for line in source:
        request = json.loads(line)
        try:
            if request["do"] == "ask":
                _answer(held=_held(root / request["folder"]))
            elif request["do"] == "put":
                _answer(whole=_put(source, root / request["folder"], request))
            elif len(batch := source.read(request["size"])) == request["size"]:
                batches.put(batch)
        except OSError as error:
            _answer(refused=f"It can't write to its folder: {error.strerror}.")
            break
    # The reaper ends the workers.
    os._exit(0)


def _work(batches: queue.SimpleQueue[bytes], root: Path) -> None:
    pool = Pool(Children())
    while True:
        try:
            for outcome in pool.run(unpacked(batches.get(), root.joinpath), root / "tmp"):
                _answer(**asdict(outcome))
            _answer(done=True)
        except StoppedError as error:
            _answer(refused=str(error))
        except Exception as error:
            _answer(refused=f"It failed with {type(error).__name__}.", detail=f"{error!r}.")


def _held(folder: Path) -> dict[str, str]:
    """The hash of each file that is still as it was sent."""
    try:
        known = json.loads((folder / _HASHES).read_bytes())
    except (OSError, ValueError):
        return {}
    return {name: sha for name, (sha, stamp) in known.items() if _stamp(folder / name) == stamp}


def _put(source: IO[bytes], folder: Path, request: dict[str, Any]) -> bool:
    digest, left = hashlib.sha256(), request["size"]
    with atomic.replacing(folder / request["name"]) as partial, partial.open("wb") as file:
        while left and (chunk := source.read(min(left, _CHUNK))):
            file.write(chunk)
            digest.update(chunk)
            left -= len(chunk)
    # A damaged file gets no hash, so it is sent again before any job reads it.
    if digest.hexdigest() != request["sha256"]:
        return False
    held = _held(folder) | {request["name"]: request["sha256"]}
    known = {name: (sha, _stamp(folder / name)) for name, sha in held.items()}
    (folder / _HASHES).write_text(json.dumps(known), encoding="utf-8")
    return True


def _stamp(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else []


def _answer(**values: Any) -> None:
    sys.stdout.buffer.write(f"\n{MARK}{json.dumps(values)}\n".encode())
    sys.stdout.buffer.flush()
