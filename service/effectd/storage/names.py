"""The names of one kind of entry.

A name's own file says which entry it points at, and is the truth. Each entry also has an index of the names that it
was given, so that nothing has to read every name. An index may list a name that has since moved or been deleted.
"""

import hashlib
import re
from collections import defaultdict

import orjson

from effectd.storage.stores import Store, for_each

NAME_FILE = re.compile(r"/[0-9a-f]{64}\.json$")
LISTING_PAGE = 1000


class Names:
    """Whoever changes names holds the repository's lock."""

    def __init__(self, store: Store, kind: str) -> None:
        self._store, self._folder, self._index_folder = store, f"{kind}-names", f"{kind}-index"

    def _key(self, name: str) -> str:
        # Hashed, so that any name is a safe file name, also where letter case is ignored.
        return f"{self._folder}/{hashlib.sha256(name.encode(errors='replace')).hexdigest()}.json"

    def _index_key(self, entry_id: str) -> str:
        return f"{self._index_folder}/{entry_id}.json"

    def target(self, name: str) -> str | None:
        """The id that a name points at."""
        content = self._store.read(self._key(name))
        return str(orjson.loads(content)["id"]) if content else None

    def of(self, entry_id: str) -> list[str]:
        """The names that point at an entry, the most recently set first."""
        listed: list[str] = orjson.loads(self._store.read(self._index_key(entry_id)) or b"[]")
        targets = for_each(self._store, self.target, listed)
        return [name for name, target in zip(listed, targets, strict=True) if target == entry_id]

    def index(self, entry_id: str, names: list[str]) -> None:
        """Puts these names first in an entry's index."""
        self._store.write(self._index_key(entry_id), orjson.dumps(list(dict.fromkeys(names + self.of(entry_id)))))

    def point(self, name: str, entry_id: str) -> None:
        self.index(entry_id, [name])  # First, so that a crash leaves no name that its entry does not know.
        self._store.write(self._key(name), orjson.dumps({"name": name, "id": entry_id}))

    def remove(self, name: str) -> None:
        self._store.delete(self._key(name))

    def remove_index(self, entry_id: str) -> None:
        self._store.delete(self._index_key(entry_id))

    def by_entry(self, most: int | None = None) -> dict[str, list[str]]:
        """Each entry's names, the most recently set first, from all the names' own files or from `most` of them."""
        written = self._store.list(self._folder, most=most and LISTING_PAGE)
        keys = sorted(filter(NAME_FILE.search, written), key=written.__getitem__, reverse=True)[:most]
        found = defaultdict(list)
        for pointer in map(orjson.loads, filter(None, for_each(self._store, self._store.read, keys))):
            found[pointer["id"]].append(pointer["name"])
        return found
