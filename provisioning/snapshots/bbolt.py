"""Reading bbolt, the format of etcd's database: a B+ tree for each bucket, in pages of one size."""

import struct
from collections.abc import Callable, Iterator

from provisioning.errors import Failure

ReadAt = Callable[[int, int], bytes]  # takes an offset and a size

PAGE = struct.Struct("<8xHHI")  # its kind, its number of entries, and how many more pages it covers
META = struct.Struct("<8xI4xQ24xQQ")  # the page size, the root's page, the transaction and a checksum
BRANCH_ENTRY = struct.Struct("<8xQ")  # the child's page
LEAF_ENTRY = struct.Struct("<4xIII")  # where the key is, its size, and the size of the value after it
BUCKET = struct.Struct("<Q8x")  # the root's page, or 0 if the only leaf follows
BRANCH, LEAF = 1, 2
MAX_PAGE_BYTES = 256 << 20


class Corrupt(Failure):
    def __init__(self, how: str) -> None:
        super().__init__(
            f"etcd's database in the snapshot is corrupt: {how}.",
            "Run `etcd-health`, and replace the member that the snapshot was taken from.",
        )


class Database:
    def __init__(self, read_at: ReadAt) -> None:
        self._read_at = read_at
        self._page_size, root = self._meta()
        self._buckets = dict(self._tree(root))

    def entries(self, bucket: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield a bucket's keys and values, in no particular order."""
        if header := self._buckets.get(bucket):
            (root,) = _unpack(BUCKET, header)
            yield from self._tree(root) if root else _leaf(header[BUCKET.size :])

    def _meta(self) -> tuple[int, int]:
        """In a snapshot, both meta pages describe the same tree."""
        raw = self._read_at(PAGE.size, META.size)
        page_size, root, _, checksum = _unpack(META, raw)
        if _fnv1a(raw[:-8]) != checksum:
            raise Corrupt("its first page does not match its checksum")
        return page_size, root

    def _tree(self, root: int) -> Iterator[tuple[bytes, bytes]]:
        """Read each level in the order of the file, so that reading moves only forwards within a level."""
        level, seen = [root], set()
        while level:
            children: list[int] = []
            for number in sorted(level):
                if number in seen:
                    raise Corrupt(f"page {number} is used twice")
                seen.add(number)
                page = self._page(number)
                kind, count, _ = PAGE.unpack_from(page)
                if kind == LEAF:
                    yield from _leaf(page)
                else:
                    children += (_unpack(BRANCH_ENTRY, page, at)[0] for at in _entry_offsets(count))
            level = children

    def _page(self, number: int) -> bytes:
        page = self._read_at(number * self._page_size, self._page_size)
        kind, _, overflow = _unpack(PAGE, page)
        more = overflow * self._page_size
        if (
            kind not in (BRANCH, LEAF)
            or int.from_bytes(page[:8], "little") != number
            or more > MAX_PAGE_BYTES
        ):
            raise Corrupt(f"page {number} is not a part of a tree")
        return page + self._read_at((number + 1) * self._page_size, more)


def _entry_offsets(count: int) -> range:
    return range(PAGE.size, PAGE.size + count * LEAF_ENTRY.size, LEAF_ENTRY.size)


def _leaf(page: bytes) -> Iterator[tuple[bytes, bytes]]:
    for at in _entry_offsets(_unpack(PAGE, page)[1]):
        distance, key_size, value_size = _unpack(LEAF_ENTRY, page, at)
        value_at = at + distance + key_size
        if value_at + value_size > len(page):
            raise Corrupt("an entry ends outside its page")
        yield page[at + distance : value_at], page[value_at : value_at + value_size]


def _unpack(layout: struct.Struct, data: bytes, offset: int = 0) -> tuple[int, ...]:
    try:
        return layout.unpack_from(data, offset)
    except struct.error:
        raise Corrupt("a page is cut short") from None


def _fnv1a(data: bytes) -> int:
    digest = 0xCBF29CE484222325
    for byte in data:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest
