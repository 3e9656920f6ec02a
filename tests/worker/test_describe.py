"""A device's own Python may lack a plugin that npubench's has."""

import pytest

from npubench.errors import CellError
from npubench.worker.describe import describe_site
from npubench.worker.probe import self_test


def test_an_absent_plugin_hides_no_other_backends_packages():
    (site,) = describe_site(["absent", "cpu"])
    assert list(site.packages) == ["cpu"]
    assert site.packages["cpu"]["onnxruntime"]


def test_an_absent_plugin_is_unavailable_with_its_cure():
    for records in (describe_site(["absent"]), self_test(("absent", None))):
        with pytest.raises(CellError, match="Install the backend absent") as raised:
            next(records)
        assert raised.value.status == "unavailable"
