import pytest

from lab.scratch_box import ScratchBox


@pytest.fixture
def box(tmp_path):
    return ScratchBox(tmp_path / "box")


@pytest.fixture
def agent(box, cleanup):
    return cleanup(box.serve())
