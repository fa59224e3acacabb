from tests.runtime.backends.conftest import fake_gpu  # noqa: F401
