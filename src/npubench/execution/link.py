"""One ssh connection, with this package's code running at its far end."""

import contextlib
import functools
import hashlib
import io
import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import psutil

from npubench.execution.agent import MARK
from npubench.execution.children import Children
from npubench.paths import PACKAGE
from npubench.specs import Host

# After the user's own, since ssh takes the first value that it is given.
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=10", "ServerAliveCountMax=3")
# What ssh exits with when the fault is its own or the network's.
_SSH_FAULT = 255
# Its messages name hosts, addresses and users in too many ways to take out. So a row gets only the
# known phrase, and the terminal gets the message. Trying again can't mend the first of these.
_LASTING = ("Permission denied", "Host key verification failed", "Bad configuration", "Bad port")
_TRANSIENT = (
    *("Connection refused", "timed out", "Could not resolve hostname", "No route to host"),
    *("Network is unreachable", "Connection reset", "Connection closed"),
)
# It unpacks the package, and hands over to it. Any Python must get as far as the first check.
_START = """
import io, os, sys, tempfile, zipfile
if sys.version_info < (3, 11):
    sys.exit("npubench needs Python 3.11 or later, and this is " + sys.version.split()[0])
from pathlib import Path
root = Path({folder!r}).expanduser().absolute()
code = root / "code" / {digest!r}
print("\\n" + {mark!r} + '{{"wants_code": %d}}' % (not code.is_dir()), flush=True)
if not code.is_dir():
    code.parent.mkdir(parents=True, exist_ok=True)
    partial = tempfile.mkdtemp(dir=code.parent)
    zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read({size}))).extractall(partial)
    try:
        os.rename(partial, code)
    except OSError:
        pass
sys.path[0] = str(code)
from npubench.execution.agent import serve
serve(root)
"""


class LinkError(Exception):
    """Its reason is safe to publish. Its detail is for the terminal only."""

    def __init__(self, reason: str, detail: str = "", *, transient: bool = False) -> None:
        super().__init__(reason)
        self.detail, self.transient = detail, transient


class Link:
    """Every method may raise LinkError, after which the link is closed."""

    def __init__(self, host: Host, children: Children) -> None:
        assert host.ssh and host.python
        self._children = children
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # This much reads the same in sh, cmd.exe and PowerShell. The rest comes on the input.
        remote = f'"{host.python}"' if " " in host.python else host.python
        command = [shutil.which("ssh") or "ssh", "-T", *host.ssh_options]
        command += [word for option in _OPTIONS for word in ("-o", option)]
        command += ["--", host.ssh, f'{remote} -c "exec(input())"']
        try:
            self._ssh = children.start(command, stderr=self._errors)
        except OSError as error:
            self._errors.close()
            raise LinkError("There is no ssh here. Install OpenSSH.") from error
        code = _code()
        digest = hashlib.sha256(code).hexdigest()[:8]
        start = _START.format(folder=host.folder, digest=digest, mark=MARK, size=len(code))
        self._write(f"exec({start!a})\n".encode())
        if self.receive()["wants_code"]:
            self._write(code)
        self.receive()

    def send(self, request: dict[str, Any], body: bytes | Path = b"") -> None:
        size = len(body) if isinstance(body, bytes) else body.stat().st_size
        self._write(json.dumps(request | {"size": size}).encode() + b"\n")
        with io.BytesIO(body) if isinstance(body, bytes) else body.open("rb") as source:
            while chunk := source.read(1 << 20):
                self._write(chunk)

    def receive(self) -> dict[str, Any]:
        for line in self._ssh.stdout:
            if line.startswith(MARK.encode()) and line.endswith(b"\n"):
                answer: dict[str, Any] = json.loads(line[len(MARK) :])
                if "refused" in answer:
                    self.close()
                    raise LinkError(answer["refused"], answer.get("detail", ""))
                return answer
        raise self._lost()

    def close(self) -> None:
        self._children.end(self._ssh)
        self._errors.close()
        self._ssh.stdout.close()

    def _write(self, data: bytes) -> None:
        try:
            self._ssh.stdin.write(data)
            self._ssh.stdin.flush()
        except OSError:
            # The far end may have said why before it went.
            while True:
                self.receive()

    def _lost(self) -> LinkError:
        with contextlib.suppress(psutil.TimeoutExpired):
            self._ssh.wait(5)
        status = self._ssh.returncode
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip()
        self.close()
        self._children.require_running()
        detail = f"{said.splitlines()[-1].rstrip('.')}." if said else ""
        if status and status > 0 and status != _SSH_FAULT and said:
            cure = "Set `python` to one of version 3.11 or later there that has envs/worker.txt."
            return LinkError(f"Its Python didn't start. {cure}", f"{detail} {cure}")
        cause = next((text for text in (*_LASTING, *_TRANSIENT) if text in said), None)
        if cause in _LASTING:
            cure = "Make sure that ssh logs in with no question asked."
            return LinkError(f"ssh failed: {cause}. {cure}", f"{detail} {cure}")
        return LinkError(f"ssh failed: {cause or 'the link dropped'}.", detail, transient=True)


@functools.cache
def _code() -> bytes:
    """The package as a zip file, whose bytes change only with the code."""
    files = {f"npubench/{p.relative_to(PACKAGE).as_posix()}": p for p in PACKAGE.rglob("*.py")}
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name].read_bytes(), zipfile.ZIP_DEFLATED)
    return data.getvalue()
