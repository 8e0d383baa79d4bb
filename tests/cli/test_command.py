import json
import os
import pty
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from tests.support.graphs import linear, looping
from tests.support.processes import environment, free_port

SLOW_TABLE = pd.DataFrame({"a": range(2000, 10_000), "b": 2})


def run(folder, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    env = environment(storage=folder / "untouched", TERM="xterm")
    return subprocess.run([sys.executable, "-m", "effectd", *arguments], cwd=folder, env=env, text=True, **options)


def test_explain_needs_no_server_and_gives_the_same_result(service, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model := linear([2, 3]))
    (tmp_path / "data.csv").write_bytes(table := b"a,b\n1,5\n2,7\n")
    done = run(
        tmp_path,
        "explain",
        "model.onnx",
        "data.csv",
        "--feature-names",
        "a,b",
        "--feature",
        "a",
        "--out",
        "a.png",
        "--json",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == service.result(
        "effects", service.pair(model, table, feature_names=["a", "b"]), feature="a"
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG") and not (tmp_path / "untouched").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "phrase"),
    [
        (["explain", "demo", "demo", "--feature", "huor"], 1, "Did you mean 'hour'?"),
        (["explain", "demo", "demo", "--analysis", "checks", "--set", "expected=rentals"], 1, "differ"),
        (["explain", "demo", "demo", "--out", "a.gif"], 2, ".png"),
        (["register", "model", "absent.onnx"], 2, "does not exist"),
        (["explain", "demo", "demo", "--feature", "temperature"], 0, "Warning: The other features explain"),
        *[
            (["explain", "demo", "demo", "--analysis", name, *more], 0, "hour")
            for name, more in {
                "regions": ["--feature", "wind"],
                "interactions": [],
                "surfaces": ["--feature", "hour", "--feature", "wind"],
            }.items()
        ],
    ],
)
def test_exit_codes_and_messages(service, tmp_path, arguments, code, phrase):
    done = run(tmp_path, *arguments, "--url", service.url)
    assert done.returncode == code and phrase in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_no_server_has_its_own_exit_code(tmp_path):
    done = run(tmp_path, "list", "--url", f"http://127.0.0.1:{free_port()}")
    assert done.returncode == 3 and "effectd serve" in done.stderr


def test_long_work_shows_a_progress_bar_on_a_terminal(service, tmp_path):
    pair, (screen, terminal), shown = service.pair(looping(100_001), SLOW_TABLE), pty.openpty(), b""
    with ThreadPoolExecutor(1) as threads:
        arguments = "explain", *pair.values(), "--feature", "a", "--url", service.url
        command = threads.submit(run, tmp_path, *arguments, stderr=terminal)
        while (is_ready := select.select([screen], [], [], 0.1)[0]) or not command.done():
            shown += os.read(screen, 65536) if is_ready else b""  # A full terminal would block the command.
    assert command.result().returncode == 0
    assert b"Computing" in shown
