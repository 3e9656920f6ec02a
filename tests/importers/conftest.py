import pytest

from npubench.importers.formats import read_file


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / "file")

    return read
