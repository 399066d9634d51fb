import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=int(os.environ.get("REFVARNORM_EXAMPLES", 60)),
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every optional tool, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("REFVARNORM_NO_SKIPS"):
        report.outcome = "failed"
    return report
