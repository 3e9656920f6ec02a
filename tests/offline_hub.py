"""The real huggingface_hub, with no network and a cache of the test's own."""

from pathlib import Path

from huggingface_hub import constants

COMMIT = "0123abcd" * 5


def offline_hub(monkeypatch):
    """The folder for the cached files of owner/repo."""
    cache = Path("hub").resolve()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = cache / "models--owner--repo"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(COMMIT)
    return repository / "snapshots" / COMMIT
