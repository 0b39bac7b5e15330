import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = [f"tests.support.{path.stem}" for path in sorted(Path(__file__).parent.glob("support/*.py"))]
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True, scope="session")
def _no_settings_from_the_developers_shell():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PSIRAG_")]:
            if not name.startswith("PSIRAG_TEST_"):
                patch.delenv(name)
        yield
