import copy
import pickle
from pathlib import Path

import pytest
import torch
import yaml

from lightning_gdyn import GraphModel
from lightning_gdyn.files import replacing
from lightning_gdyn.settings import Configurable, build, cache_key, describe
from tests.cases import VARIANTS


class Holder(Configurable):
    def __init__(self, value, scale=1):
        self.value = value


@pytest.mark.parametrize("name", VARIANTS)
def test_every_model_survives_yaml_copying_and_pickling(name):
    model = VARIANTS[name]()
    rebuilt = build(yaml.safe_load(yaml.safe_dump(describe(model))), GraphModel)
    for other in (rebuilt, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(other) is type(model)
        assert describe(other) == describe(model)


def test_settings_are_equal_by_value_unless_they_hold_an_object():
    assert cache_key(Holder(1)) == cache_key(Holder(value=1, scale=1)) != cache_key(Holder(1, 2))
    assert cache_key([Holder(torch.zeros(2))]) != cache_key([Holder(torch.ones(2))])


def test_a_failed_write_leaves_the_old_file_and_no_draft():
    def write_half():
        with replacing(Path("result.txt")) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    Path("result.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("result.txt", "old")]
