import pytest
import toy


@pytest.fixture
def root(tmp_path):
    """A dataset with two versions, which have the first stage of four items in common."""
    toy.generate_dataset(tmp_path / "data")
    toy.generate_dataset(tmp_path / "data", count=5, factor=3)
    return tmp_path / "data"
