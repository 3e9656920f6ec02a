"""Linux's one-value files."""

from pathlib import Path

ROOT = Path("/sys")


def text(path: Path) -> str:
    """Empty if the file is missing or can't be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def number(path: Path) -> int | None:
    try:
        return int(text(path))
    except ValueError:
        return None


def batteries(root: Path) -> list[Path]:
    """The batteries that feed the machine. The scope of a mouse's is `Device`."""
    supplies = sorted(root.glob("class/power_supply/*"))
    return [s for s in supplies if text(s / "type") == "Battery" and text(s / "scope") != "Device"]
