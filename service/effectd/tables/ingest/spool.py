"""Gathers a stream of rows in bounded memory: all of them in a mapped file, or an even draw of them."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.ipc

from effectd.arrays import Indices
from effectd.tables.ingest.raw import Arrow, Ingest

MOST_PIECES, ROWS_PER_PIECE = 8, 10_000


def gather(batches: Iterable[Arrow], ingest: Ingest) -> tuple[Arrow, Indices, int]:
    """The rows to keep as an Arrow table, the position of each in the stream, and the number of rows in the stream."""
    if ingest.metadata.sample_rows is None:
        table = _spool(batches, ingest)
        return table, np.arange(len(table)), len(table)
    draw, kept = Draw(ingest.metadata.sample_rows), []
    for batch in batches:
        if len(chosen := draw.offer(len(batch))):
            kept.append(pa.table(batch.take(chosen)))
        ingest.check_size(draw.seen, batch.num_columns)
        # Many small pieces between large batches would scatter the heap, so that it grows with the source.
        if draw.is_crowded or len(kept) > MOST_PIECES + draw.held // ROWS_PER_PIECE:
            kept = [_join(kept).take(draw.thin())]
    return _join(kept).take(draw.thin()) if kept else pa.table({}), draw.positions(), draw.seen


class Draw:
    """Gives each row a random key, and keeps the rows with the smallest keys.

    The draw depends only on the number of rows, and not on how they are cut into files and batches.
    """

    def __init__(self, size: int) -> None:
        self.seen, self._size, self.held = 0, size, 0
        self._random, self._ceiling = np.random.default_rng(0), 1.0
        self._keys, self._positions = [np.zeros(0)], [np.zeros(0, np.intp)]

    def offer(self, rows: int) -> Indices:
        """Which of the next rows to hold for now."""
        keys = self._random.random(rows)
        chosen = np.flatnonzero(keys < self._ceiling)
        if len(chosen):
            self._keys.append(keys[chosen])
            self._positions.append(self.seen + chosen)
        self.seen, self.held = self.seen + rows, self.held + len(chosen)
        return chosen

    @property
    def is_crowded(self) -> bool:
        return self.held > 1.5 * self._size

    def thin(self) -> Indices:
        """Which of the held rows stay, in their order."""
        keys, stay = np.concatenate(self._keys), np.arange(self.held)
        if self.held > self._size:
            stay = np.sort(np.argpartition(keys, self._size)[: self._size])
            self._ceiling = keys[stay].max()
        self._keys, self._positions, self.held = [keys[stay]], [self.positions()[stay]], len(stay)
        return stay

    def positions(self) -> Indices:
        return np.concatenate(self._positions)


def _spool(batches: Iterable[Arrow], ingest: Ingest) -> Arrow:
    path, rows, streams = str(ingest.scratch / "rows"), 0, 0
    file: Arrow = pa.OSFile(path, "w")
    with file:
        # The files of a folder may differ in their columns, and a stream has one schema.
        for schema, run in groupby(batches, lambda batch: batch.schema):
            streams += 1
            with pyarrow.ipc.new_stream(file, schema) as writer:
                for batch in run:
                    writer.write_batch(batch)
                    ingest.check_size(rows := rows + len(batch), len(schema))
    mapped = pa.memory_map(path)
    return _join([pyarrow.ipc.open_stream(mapped).read_all() for _ in range(streams)]) if rows else pa.table({})


def _join(tables: list[Arrow]) -> Arrow:
    return pa.concat_tables(tables, promote_options="permissive")
