import sys

import pytest

from vedette.errors import VedetteError, needs_extra


@pytest.mark.parametrize(
    ("version", "extra", "module", "remedy"),
    [
        ((3, 14), "export", "onnx", r"pip install 'vedette\[export\]'"),
        ((3, 15), "export", "onnx", "needs Python 3.14"),
        ((3, 15), "federate", "flwr", "needs Python 3.14"),
        ((3, 15), "train", "torch", r"pip install 'vedette\[train\]'"),
    ],
)
def test_a_missing_library_gets_a_remedy_that_works(monkeypatch, version, extra, module, remedy):
    with pytest.raises(VedetteError, match=remedy), monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", version)
        with needs_extra(extra):
            raise ModuleNotFoundError(name=module)
