import pytest

from harness.profile import load_profile
from harness.store import Store
from harness.studies.lab import Lab


@pytest.fixture
def open_lab(tmp_path, tiny_model):
    def open_lab(tables="", *, read_only=False, model=tiny_model):
        (tmp_path / "study.toml").write_text(f'[model]\nname = "{model}"\ndtype = "float32"\n{tables}')
        return Lab(load_profile(tmp_path / "study.toml"), Store(tmp_path / "store", read_only=read_only))

    return open_lab
