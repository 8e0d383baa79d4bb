import os
import shutil
import subprocess
import sys
from pathlib import Path

import effectd

PROGRAM = "import numpy; from effectd.engines.activations import sigmoid; print(sigmoid(numpy.zeros(1))[0])"


def run(package, cache):
    env = os.environ | {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(cache)}
    return float(subprocess.check_output([sys.executable, "-c", PROGRAM], env=env))


def test_a_change_to_another_file_compiles_a_kernel_again(tmp_path):
    package = shutil.copytree(Path(effectd.__file__).parent, tmp_path / "site/effectd")
    kernel, helper = package / "engines/activations.py", package / "engines/numerator.py"
    kernel.write_text(
        "from effectd.engines.numerator import TIMES\n" + kernel.read_text().replace("= below /", "= TIMES * below /")
    )
    for times in 1, 30:
        helper.write_text(f"TIMES = {times}")
        assert run(package, tmp_path / "cache") == times / 2
    assert len({path.parents[1] for path in (tmp_path / "cache").rglob("*.nbi")}) == 2


def test_kernels_run_without_a_cache_that_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert run(Path(effectd.__file__).parent, tmp_path / "file/cache") == 0.5
