"""Builds the wheel, installs it outside the checkout, and uses the demo, the page and the command from there.

The client is also installed alone, and must stay small and work against that demo.

It runs on the Python that starts this script. An argument, such as a git URL, is installed in place of the wheel.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHART = "/v1/effects?model=demo&dataset=demo&feature=hour&method=ice&format=png"
EXPECTED = {
    "/": b"effectd",
    "/static/page.js": b"import",
    "/static/vendor/swagger-ui/LICENSE": b"Apache",
    "/static/vendor/vega/LICENSES.txt": b"vega-lite",
    "/v1/reports?model=demo&dataset=demo&top=1": b"</html>",
    CHART: b"PNG",
}
WRITE_MODEL = """
import onnx
text = '<ir_version: 9, opset_import: ["" : 18]> g (float[N] a) => (float[N] y) { y = Neg (a) }'
onnx.save(onnx.parser.parse_model(text), "model.onnx")
"""
MOST_CLIENT_MB = 30
USE_CLIENT = """
import sys
from effectd import Client
result = Client(sys.argv[1]).comparisons("demo-retrained", "demo", baseline_model="demo", max_shift=0.1)
assert result.passed is False and result.to_image("png").startswith(b"\\x89PNG")
"""


def check_client(folder: str, pip: list[str], url: str) -> None:
    venv.create(own := Path(folder, "client"))
    subprocess.run([*pip, "--python", own / "bin/python", "install", ROOT / "client"], check=True)
    size = sum(path.stat().st_size for path in (own / "lib").rglob("*")) / 1e6
    if size > MOST_CLIENT_MB:
        sys.exit(f"The client alone takes {size:.0f} MB.")
    subprocess.run([own / "bin/python", "-c", USE_CLIENT, url], cwd=folder, check=True)
    print(f"The client alone works, and takes {size:.0f} MB.")


def fetch(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        return response.read()


def wait_until_ready(url: str, server: subprocess.Popen) -> None:
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline and server.poll() is None:
        try:
            fetch(f"{url}/health/ready")
            return
        except OSError:
            time.sleep(0.2)
    sys.exit("The installed service did not become ready.")


with tempfile.TemporaryDirectory() as folder:
    venv.create(Path(folder, "venv"), with_pip=True)
    pip = [f"{folder}/venv/bin/pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    subprocess.run([*pip, "install", *(sys.argv[1:] or Path(folder).glob("*.whl"))], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, command = f"http://127.0.0.1:{port}", [f"{folder}/venv/bin/effectd", "serve", "--demo", "--port", str(port)]
    settings = {"EFFECTD_STORAGE": f"{folder}/storage", "EFFECTD_LOG_LEVEL": "warning"}
    with subprocess.Popen(command, cwd=folder, env=os.environ | settings) as server:
        try:
            wait_until_ready(url, server)
            for path, mark in EXPECTED.items():
                if mark not in fetch(url + path):
                    sys.exit(f"The installed service gave something unexpected for {path}.")
            check_client(folder, pip, url)
        finally:
            server.terminate()
    Path(folder, "data.csv").write_text("a\n1\n2\n")
    subprocess.run([f"{folder}/venv/bin/python", "-c", WRITE_MODEL], cwd=folder, check=True)
    subprocess.run([command[0], "explain", "model.onnx", "data.csv"], cwd=folder, check=True)
print(f"The installed package works on Python {sys.version.split()[0]}.")
