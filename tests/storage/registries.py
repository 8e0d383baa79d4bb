"""The tables in the stored registries. `python -m tests.storage.registries FOLDER` writes one to a new folder."""

import shutil
import sys
import tempfile
from datetime import date

import numpy as np
import pandas as pd

from tests.support.graphs import formula
from tests.support.processes import Service

MISREAD = b"g,a,b,day\np,1,3458,2026-01-05\nq,2,8448,2026-02-10\nr,4,3313,2026-03-02\nErgebnis,7,15219,\n"
TEXT = "a;b;town;day\n0,5;12%;Zürich ;03/04/2026\n1,5;50%;007;04/03/2026\n9;7%;-;\n".encode()
TEXT_METADATA = {"percent": "fraction", "date_format": "%d/%m/%Y", "missing_values": ["-"]}
TYPED = {
    "a": [1, 2],
    "b": [1.0, 2.0],
    "rate": np.float32([0.2, 0.3]),
    "region": ["NA", None],
    "size": pd.Categorical(["large", "small"], ["small", "large"], ordered=True),
    "day": [date(2026, 2, 10)] * 2,
}


def write_registry(target):
    with tempfile.TemporaryDirectory() as folder, Service(folder, workers=1) as service:
        service.register("model", formula("a + b"), "sum")
        service.register("dataset", TEXT, "text", **TEXT_METADATA)
        service.register("dataset", pd.DataFrame(TYPED).to_parquet(), "typed")
        shutil.copytree(service.storage, target, ignore=shutil.ignore_patterns("partial", "locks"))


if __name__ == "__main__":
    write_registry(sys.argv[1])
