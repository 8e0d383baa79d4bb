"""Real services on loopback, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil
from obstore.store import S3Store

FRESH = {"Cache-Control": "no-cache"}
# Explicit test credentials, so that no S3 client looks for any elsewhere.
S3_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=30, what="the condition"):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError, ConnectionError):
            if found := condition():
                return found
        time.sleep(0.04)
    raise AssertionError(f"Waited {seconds} s for {what}")


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("EFFECTD_", "AWS_"))}
    own = {name if name.isupper() else f"EFFECTD_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | S3_CREDENTIALS | {"AWS_ENDPOINT_URL": "http://127.0.0.1:9", "ORT_DISABLE_TELEMETRY": "1"} | own


class Process:
    def __init__(self, command, log, env=None, **options):
        self.log = Path(log)
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as file:
            self.process = subprocess.Popen(
                command, stdout=file, stderr=file, env=env, start_new_session=True, **options
            )

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def workers(self):
        return [child for child in self.children() if _is_worker(child)]

    def kill(self):
        """The process and all that it started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def _is_worker(child):
    try:
        return child.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _accepts(port):
    with socket.create_connection(("127.0.0.1", port), 1):
        return True


class Redis(Process):
    def __init__(self, folder, port=None, options=()):
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--dir", str(folder)]
        super().__init__([*command, *map(str, options)], Path(folder, "redis.log"))
        wait_for(lambda: _accepts(self.port), what="Redis")


class Sentinel(Process):
    def __init__(self, folder):
        port = free_port()
        self.url = f"redis://127.0.0.1:{port}"
        (settings := Path(folder, "sentinel.conf")).write_text(f"bind 127.0.0.1\nport {port}\ndir {folder}\n")
        super().__init__(["redis-server", settings, "--sentinel"], Path(folder, "sentinel.log"))
        wait_for(lambda: _accepts(port), what="Sentinel")


class Nginx(Process):
    def __init__(self, folder, port, locations):
        folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        Path(folder, "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; {locations} }} }}"
        )
        super().__init__(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], Path(folder, "nginx.log"))
        wait_for(lambda: _accepts(port), what="nginx")


class Bucket(Process):
    """SeaweedFS, with one bucket, `s3://bucket`. It checks signatures and conditional writes as S3 does."""

    def __init__(self, folder):
        parts = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = {name: free_port() for name in [*parts, "metricsPort"]}
        self.endpoint, self._metrics = (f"http://127.0.0.1:{ports[name]}" for name in ("s3.port", "metricsPort"))
        (data := Path(folder, "s3")).mkdir()
        command = ["weed", "server", "-s3", f"-dir={data}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-master.peers=none"]
        command += [f"-{name}={port}" for name, port in ports.items()]
        super().__init__(command, Path(folder, "s3.log"), environment(AWS_ENDPOINT_URL=self.endpoint), cwd=data)
        self.store = S3Store(
            "bucket", config=S3_CREDENTIALS, endpoint=self.endpoint, client_options={"allow_http": True}
        )
        try:
            wait_for(lambda: _accepts(ports["s3.port"]), what="SeaweedFS")
            for _ in range(2):  # The first write makes the bucket, and the second waits for its volumes.
                self.store.put("ready", b"yes")
        except BaseException:
            self.kill()
            raise

    def requests(self):
        """How many it has served."""
        return _total(httpx.get(f"{self._metrics}/metrics").text, "SeaweedFS_s3_request_total")


def _total(metrics, name):
    lines = (line for line in metrics.splitlines() if line.startswith((f"{name} ", f"{name}{{")))
    return sum(float(line.rpartition(" ")[2]) for line in lines)


class Node(Process):
    def __init__(self, folder, **settings):
        settings = {"storage": Path(folder, "storage"), "workers": 2} | settings
        super().__init__([sys.executable, "-m", "effectd", "worker"], Path(folder, "node.log"), environment(**settings))


class Service(Process):
    def __init__(self, folder, *arguments, ready=True, key=None, preexec_fn=None, launcher=(), **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        settings = {"storage": Path(folder, "storage"), "workers": 2} | settings
        self.storage = settings["storage"]
        command = [*launcher, sys.executable, "-m", "effectd", "serve", "--port", str(self.port), *arguments]
        super().__init__(
            command, Path(folder, f"service-{self.port}.log"), environment(**settings), preexec_fn=preexec_fn
        )
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(
            base_url=self.url, timeout=300, headers=headers, limits=httpx.Limits(max_connections=None)
        )
        try:
            wait_for(lambda: self._is_up("ready" if ready else "live"), 120, "the service")
        except BaseException:
            self.kill()
            raise

    def _is_up(self, route):
        assert self.process.poll() is None, self.log.read_text()
        return self.http.get(f"/health/{route}").is_success

    def upload(self, kind, content, name=None, files=(), **metadata):
        data = {"metadata": json.dumps(metadata)} | ({"name": name} if name else {})
        return self.http.post(f"/v1/{kind}s", files=[("file", ("upload", content)), *files], data=data)

    def register(self, kind, content, name=None, files=(), **metadata):
        response = self.upload(kind, content, name, files, **metadata)
        assert response.status_code in (200, 201), response.text
        return response.json()["id"]

    def pair(self, model, table, **metadata):
        """Registers both. The table is bytes, a data frame or a mapping of columns."""
        return {"model": self.register("model", model, **metadata), "dataset": self.register("dataset", as_csv(table))}

    def ask(self, route, pair, headers=None, **parameters):
        return self.http.post(f"/v1/{route}", json=pair | parameters, headers=headers)

    def result(self, route, pair, **parameters):
        response = self.ask(route, pair, **parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def effects(self, pair, **parameters):
        return self.result("effects", pair, **parameters)["effects"]

    def effect(self, pair, **parameters):
        (effect,) = self.effects(pair, **parameters)
        return effect

    def metric(self, name):
        return _total(self.http.get("/metrics").text, f"effectd_{name}")


def refusal(folder, *arguments, **settings):
    """The exit code and the last line of a command that must end by itself."""
    command = [sys.executable, "-m", "effectd", *(arguments or ("serve", "--port", str(free_port())))]
    settings = {"storage": Path(folder, "storage"), "workers": 1} | settings
    with Process(command, Path(folder, "refusal.log"), environment(**settings)) as started:
        return started.process.wait(120), started.log.read_text().splitlines()[-1]


def as_csv(table):
    import pandas

    return table if isinstance(table, bytes) else pandas.DataFrame(table).to_csv(index=False).encode()
