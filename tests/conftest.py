import os
import shutil
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests run side by side, where a library's threads would only spin while they wait for each other.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
from hypothesis import HealthCheck, settings

from effectd.execution.worker.process import compile_kernels
from tests.support.processes import Bucket, Redis, Service

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

CASE_FOLDERS = {"zoo_case": "zoo", "slow_case": "slow"}


def pytest_addoption(parser):
    parser.addoption(
        "--shared", type=Path, help="a folder with zoo/, slow/, reference/ and tables/, for the extra cases"
    )
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_sessionstart(session):
    """Compiles the kernels once, so that no test's time limit has to allow for that."""
    if not hasattr(session.config, "workerinput") and "NUMBA_CPU_NAME" not in os.environ:
        compile_kernels()


def pytest_generate_tests(metafunc):
    shared = metafunc.config.getoption("--shared")
    for name, folder in CASE_FOLDERS.items():
        if name in metafunc.fixturenames:
            skipped = [pytest.param(None, marks=pytest.mark.skip("needs --shared"))]
            cases = sorted((shared / folder).iterdir()) if shared else skipped
            metafunc.parametrize(name, cases, ids=lambda path: path and path.name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The tests of execution mostly wait, and watch how busy workers are. So they start first, and run one by one.
    items.sort(key=lambda item: item.path.parent.name != "execution")
    for item in items:
        folder = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(folder if folder in ("execution", "page") else item.path.stem))
        if {"shared", *CASE_FOLDERS} & set(item.fixturenames):
            item.add_marker("shared")
        if "contained" in item.fixturenames:
            item.add_marker("namespaces")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared(request):
    return request.config.getoption("--shared") or pytest.skip("needs --shared")


@pytest.fixture(scope="session")
def needs_redis():
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")


@pytest.fixture
def redis(needs_redis, tmp_path):
    with Redis(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """One server, as it takes 15 s to start. Each user keeps to a prefix of its own."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    with Bucket(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One service with the demo, for every test that does it no harm."""
    with Service(tmp_path_factory.mktemp("service"), "--demo") as running:
        yield running
        assert '"level":"error"' not in running.log.read_text()


@pytest.fixture
def demo():
    return {"model": "demo", "dataset": "demo"}
