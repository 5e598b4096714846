import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTIONTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
