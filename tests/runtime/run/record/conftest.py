import pytest

from tests.season import Season, picture


@pytest.fixture
def empty(tmp_path, bundle_copy):
    return Season(tmp_path, bundle_copy)


@pytest.fixture
def season(empty):
    """Two photos of something unknown, the first of them labelled."""
    empty.put("1.jpg", picture(1))
    empty.put("2.jpg", picture(2))
    empty.run()
    empty.label("1.jpg", "elk")
    return empty


@pytest.fixture
def no_model(monkeypatch):
    def forbid():
        for name in ("Scorer.score", "decode"):
            monkeypatch.setattr(
                f"ood_edge.runtime.scorer.{name}", lambda *_: pytest.fail("it was scored")
            )

    return forbid
