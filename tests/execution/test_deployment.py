"""The service as a container runs it, and where it cannot run."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from platformdirs import user_cache_dir

from tests.support.graphs import formula, looping
from tests.support.processes import FRESH, Service, environment, refusal, wait_for

ROOT = Path(__file__).parents[2]
GB = 1 << 30
CONTAINER = """
mount -t tmpfs none /sys/fs/cgroup
cp -r "$LIMITS"/. /sys/fs/cgroup
for folder in $WRITABLE; do mount --bind "$folder" "$folder"; done
for folder in $READ_ONLY; do mount --rbind "$folder" "$folder"; mount -o remount,bind,ro "$folder"; done
cd /usr
exec unshare --map-user=54321 --map-group=0 env -u HOME -u TMPDIR "$@"
"""


def container(folder, limits, writable=(), read_only=()):
    """The start of a command that runs under an unknown user id, and sees these files as its control group's."""
    command = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"]).returncode:
        pytest.skip("needs unshare and user namespaces")
    for name, content in limits.items():
        (folder / "limits" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "limits" / name).write_text(f"{content}\n")
    lists = {"LIMITS": [folder / "limits"], "WRITABLE": writable, "READ_ONLY": read_only}
    variables = [f"{name}={' '.join(map(str, paths))}" for name, paths in lists.items()]
    return [*command, "env", *variables, "sh", "-ec", CONTAINER, "container"]


@pytest.fixture(scope="module")
def contained(tmp_path_factory):
    """Half a CPU, no home, and nowhere to write but the image's two volumes."""
    folder = tmp_path_factory.mktemp("contained")
    volumes = [folder / "storage", Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("effectd"))]
    for volume in volumes:
        volume.mkdir(parents=True, exist_ok=True)
    launcher = container(folder, {"cpu.max": "50000 100000"}, volumes, ["/tmp", "/var/tmp", "/usr", Path.home()])
    settings = {"workers": "", "unready_seconds": 1, "NUMBA_CACHE_DIR": volumes[1]}
    with Service(folder, launcher=launcher, **settings) as service:
        yield service


def test_it_serves_on_a_read_only_file_system_with_workers_for_its_quota(contained):
    pair = contained.pair(formula("a + 1"), b"a\n" + b"1.00000000\n" * 200_000)  # Too large to stay in memory.
    assert contained.effect(pair)["values"] == [2] and contained.metric("workers") == 1
    assert (contained.storage / "tmp").is_dir()


def test_labels_in_other_scripts_are_drawn_as_letters(contained):
    """A letter without a font is a box, so two labels of the same length would give the same picture."""
    if not all(Path("/usr/share/fonts/truetype", name).is_dir() for name in ("noto", "wqy")):
        pytest.skip("needs the image's fonts")
    model = contained.register("model", formula("a"))
    for labels in ("東京", "大阪"), ("서울", "부산"), ("مصر", "قطر"), ("ไทย", "ลาว"):
        tables = [contained.register("dataset", f"a,g\n1,{label}\n2,x\n".encode()) for label in labels]
        charts = [contained.ask("effects", {"model": model, "dataset": t}, group_by="g", format="png") for t in tables]
        assert len({chart.raise_for_status().content for chart in charts}) == 2, labels


def test_with_one_worker_a_looping_model_blocks_no_other_caller(contained):
    small, stuck = contained.pair(formula("a + 2"), {"a": [1]}), contained.pair(looping(2**60), {"a": [2000], "b": [1]})
    url = contained.ask("effects", stuck, {"Prefer": "respond-async"}).headers["location"]
    for _ in range(3):
        assert contained.ask("effects", small, FRESH).json()["effects"][0]["values"] == [3]
    assert contained.metric("worker_restarts_total") == 0  # A task that is merely slow would have lost no work.
    assert contained.http.delete(url).json()["status"] == "cancelled"


def test_at_sigterm_an_idle_service_first_fails_the_images_health_check(contained):
    command = json.loads(re.search(r"CMD (\[\"python.*)", (ROOT / "Dockerfile").read_text())[1])
    command = [sys.executable, "-c", command[2].replace("http://127.0.0.1:8000", contained.url)]
    # Nothing can be reached through this proxy.
    env = environment() | {"http_proxy": contained.url.replace("http:", "unknown:"), "no_proxy": "", "NO_PROXY": ""}
    assert subprocess.run(command, env=env).returncode == 0
    contained.process.send_signal(signal.SIGTERM)
    began = time.monotonic()
    wait_for(lambda: contained.http.get("/health/ready").json()["status"] == "draining", 5)
    assert subprocess.run(command, env=env, capture_output=True).returncode == 1
    assert contained.process.wait(20) == 0 and time.monotonic() - began > 1


@pytest.mark.parametrize(
    ("limits", "workers", "worker_bytes"),
    [
        ({"cpu.max": "max 100000", "memory.max": "max"}, None, 4 * GB),
        ({"memory.max": 2 * GB}, 1, 2 * GB),
        ({"cpu.max": "100000 100000", "memory.max": 3 * GB}, 1, 2.5 * GB),
    ],
)
@pytest.mark.namespaces
def test_the_defaults_follow_a_containers_limits(tmp_path, limits, workers, worker_bytes):
    program = "from effectd.settings import Settings; print(Settings(storage='none').model_dump_json())"
    command = [*container(tmp_path, limits), sys.executable, "-c", program]
    found = json.loads(subprocess.check_output(command, env=environment()))
    assert (found["workers"], found["worker_memory_bytes"]) == (workers or len(os.sched_getaffinity(0)), worker_bytes)


def test_compose_passes_the_number_of_workers_on():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert all(
        "${EFFECTD_WORKERS" in services[name]["environment"]["EFFECTD_WORKERS"] for name in ("effectd", "worker")
    )


def test_a_worker_that_can_never_start_ends_the_service_with_its_reason(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('this build needs AVX-512')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    code, message = refusal(tmp_path, PYTHONPATH=path)
    assert code == 1 and "worker failed to start" in message and "this build needs AVX-512" in message


def test_windows_is_pointed_to_docker_and_keeps_the_client(service):
    """As near to Windows as this system gets: its name, and none of the modules that it lacks."""
    program = (
        "import sys; sys.modules.update(fcntl=None, resource=None, uvloop=None)\n"
        "from effectd.cli import app, private\n"
        "if sys.argv[1] == 'serve': sys.platform = 'win32'\n"
        "app()"
    )
    serve, explain = (
        subprocess.run([sys.executable, "-c", program, *arguments], env=environment(), capture_output=True, text=True)
        for arguments in (["serve"], ["explain", "demo", "demo", "--feature", "hour", "--url", service.url])
    )
    assert serve.returncode == 2 and "Docker or WSL" in serve.stderr
    assert explain.returncode == 0 and "hour" in explain.stdout, explain.stderr
