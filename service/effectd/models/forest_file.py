"""A tree model in the form that its engine runs, as one file that workers map into memory and so share.

The file is a run of arrays in NumPy's format: the manifest, the graph without its trees, and the forest.
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
from onnx import ModelProto, helper

from effectd.arrays import Array
from effectd.engines.trees.forest import Forest
from effectd.models.encoding import example_row
from effectd.models.loaded import LoadedModel, graph_of
from effectd.models.manifest import Manifest
from effectd.models.onnx.dependence import Dependence
from effectd.models.onnx.engines.processing import Preprocessing
from effectd.models.onnx.engines.trees import TreeEngine
from effectd.models.onnx.graph import TREE_OPERATORS, Graph
from effectd.models.onnx.lineage import trace_columns
from effectd.models.onnx.parsing import parse_model
from effectd.models.validation import BUILD

ALIGNMENT = 64


def write_forest_file(file: BinaryIO, manifest: Manifest, engine: TreeEngine) -> None:
    """Writes what `MappedModel` reads."""
    core = engine.core
    graph = engine.graph.with_nodes([helper.make_node(core.op_type, core.input, core.output, domain=core.domain)])
    texts = [BUILD.encode(), manifest.model_dump_json().encode(), graph.serialize()]
    for part in [*(np.frombuffer(text, np.uint8) for text in texts), *engine.forest]:
        np.save(file, np.asarray(part).ravel(), allow_pickle=False)
        file.write(bytes(-file.tell() % ALIGNMENT))


def _map_arrays(path: Path) -> list[Array]:
    # Copy-on-write, as numba would compile every kernel again for arrays that are read-only.
    content, arrays = np.asarray(np.memmap(path, np.uint8, "c")), []
    with path.open("rb") as file:
        while file.tell() < len(content):
            np.lib.format.read_magic(file)
            (count,), _, dtype = np.lib.format.read_array_header_1_0(file)
            arrays.append(np.frombuffer(content, dtype, count, file.tell()))
            file.seek(arrays[-1].nbytes + -arrays[-1].nbytes % ALIGNMENT, 1)
    return arrays


class MappedModel(LoadedModel):
    def __init__(self, path: Path, read: Callable[[], ModelProto]) -> None:
        """Raises ValueError if the file is cut short or from another build. `read` parses the model itself."""
        build, manifest, slim, nodes, roots, members, targets, weights, base, depth = _map_arrays(path)
        if build.tobytes() != BUILD.encode():
            raise ValueError("from another build")
        self.manifest, self._read = Manifest.model_validate_json(manifest.tobytes()), read
        proto, inputs = parse_model(slim.tobytes(), {}), self.manifest.inputs
        graph = Graph.of(proto, proto.graph.output[0].name)
        core = next(node for node in graph.nodes if node.op_type in TREE_OPERATORS and not node.attribute)
        example = example_row(self.manifest.description.features)
        lineage = trace_columns(graph.ending_at(core.input[0]), inputs)
        preprocessing = Preprocessing(Dependence(lineage, inputs, example), core)
        forest = Forest(nodes, roots, members, targets, weights, base, int(depth[0]))
        self.engine, self._link = TreeEngine(graph, core, preprocessing, forest), self.manifest.graph_link or "identity"

    @cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        return graph_of(self._read(), self.manifest)
