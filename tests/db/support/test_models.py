import zipfile

import numpy as np
import onnx
import pytest

import phantomnet
import rainsectors
from db.radar import cleaner
from db.support.errors import UserError
from rainsectors.model import saving


@pytest.mark.parametrize(
    ("built_in", "load"),
    [
        (cleaner.BUILT_IN_FILE, phantomnet.load_model),
        (cleaner.BUILT_IN_FILE, cleaner.load_cleaner),
        (saving.BUILT_IN_FILE, rainsectors.load_model),
    ],
)
def test_a_graph_with_external_data_is_refused(tmp_path, monkeypatch, built_in, load):
    """The largest weights of a sound model are moved to a file, where the runtime would look."""
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(built_in) as old, zipfile.ZipFile("theirs.keras", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name.endswith(".onnx"):
                model = onnx.load_from_string(data)
                tensor = max(model.graph.initializer, key=lambda one: np.prod(one.dims))
                (tmp_path / "local.bin").write_bytes(tensor.raw_data)
                onnx.external_data_helper.set_external_data(tensor, "local.bin")
                tensor.ClearField("raw_data")
                data = model.SerializeToString()
            new.writestr(name, data)
    with pytest.raises(UserError, match=r"theirs.keras is refused.*external data"):
        load("theirs.keras")
