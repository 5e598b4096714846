from types import SimpleNamespace

import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from motiontune import InputError
from motiontune.backbone.wan.hub import download


class Forbidden(OSError):
    response = SimpleNamespace(status_code=403)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Forbidden("\n\n403 Forbidden: None."), "it answers 403 Forbidden"),
        (OSError("Lost."), "Lost"),
    ],
)
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_refusal_or_a_lost_connection_is_said_plainly(monkeypatch, fault, reason, wrapped):
    def refuse(*_, **__):
        if wrapped:
            raise LocalEntryNotFoundError(f"Got: {fault!r}") from fault
        raise fault

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(InputError, match=rf"^Cannot get a/b from Hugging Face: {reason}\. Check"):
        download("a/b", ["*.json"])
