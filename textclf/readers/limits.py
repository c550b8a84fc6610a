"""Sizes past which input is refused. Each is far above real data and well below what exhausts a laptop."""

TEXT_CHARACTERS = 20_000_000
LABELS = 100_000
JSON_DEPTH = 100
COLUMNS = 16_384
UNPACKED_BYTES = 4 * 2**30
#: Text shrinks 3 to 20 times. Output past `PACKING_GRACE_BYTES` that shrank this much is refused without waiting.
PACKING_RATIO = 200
PACKING_GRACE_BYTES = 256 * 2**20
WORKBOOK_BYTES = 2**30
#: Rows times columns, empty cells included, of a sheet or of JSON records.
CELLS = 100_000_000
