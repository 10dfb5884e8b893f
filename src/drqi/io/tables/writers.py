"""Writing columns so that their readers give back the same labels and numbers.

Errors are OSErrors, which `atomic_path` reports under the name of the output.
"""

import json
import shutil
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from drqi.core.labels import Coded
from drqi.io.tables import cells, database, files


def delimited(delimiter: str, columns: Mapping[str, Any], draft: Path) -> None:
    spelled = {str(cells.spell_label(name)): column for name, column in columns.items()}
    _text(_table(spelled, is_typed=False), draft, f"FORMAT csv, DELIMITER '{delimiter}'")


def json_rows(is_array: bool, columns: Mapping[str, Any], draft: Path) -> None:
    _text(_table(columns, is_typed=True), draft, f"FORMAT json, ARRAY {is_array}")


def parquet(columns: Mapping[str, Any], draft: Path) -> None:
    _copy(_table(columns, is_typed=True), draft, "FORMAT parquet")


def feather(is_stream: bool, columns: Mapping[str, Any], draft: Path) -> None:
    table = _table(columns, is_typed=True)
    begin = pa.ipc.new_stream if is_stream else pa.ipc.new_file
    with draft.open("wb") as file, begin(file, table.schema) as writer:
        writer.write_table(table, database.BATCH_ROWS)


def _text(table: Any, draft: Path, options: str) -> None:
    """Compressed by the code that reads it, so that both know the same suffixes."""
    plain = draft.with_name("plain" if draft.name != "plain" else "plainer")
    _copy(table, plain, options)
    if not files.is_compressed(draft):
        plain.replace(draft)
        return
    with plain.open("rb") as source, files.compressed(draft) as target:
        shutil.copyfileobj(source, target)


def _copy(table: Any, draft: Path, options: str) -> None:
    selected = []
    for at, field in enumerate(table.schema):
        cast = "::JSON" if isinstance(field.type, pa.JsonType) else ""
        escaped = field.name.replace('"', '""')
        selected.append(f'c{at}{cast} AS "{escaped}"')
    target = str(draft).replace("'", "''")  # Older DuckDB takes no parameter after TO.
    with database.connect(OSError, len(selected)) as connection:
        connection.register(
            "given", table.rename_columns([f"c{at}" for at in range(len(selected))])
        )
        connection.execute(
            f"COPY (SELECT {', '.join(selected)} FROM given) TO '{target}' ({options})"
        )


def _table(columns: Mapping[str, Any], *, is_typed: bool) -> Any:
    return pa.table({name: _stored(column, is_typed) for name, column in columns.items()})


def _stored(column: Any, is_typed: bool) -> Any:
    """In a typed file, labels of mixed kinds are stored as JSON."""
    if not isinstance(column, Coded):
        return pa.array(np.asarray(column))
    kinds = {_kind(label) for label in column.labels if label is not None}
    if not is_typed:
        values = pa.array(map(cells.spell_label, column.labels), pa.string())
    elif kinds in ({int}, {str}):
        values = pa.array(column.labels)
    else:
        texts = [None if at is None else json.dumps(at, default=str) for at in column.labels]
        values = pa.array(texts, pa.json_())
    return values.take(column.codes % len(values))


def _kind(label: Hashable) -> type:
    return object if isinstance(label, int) and abs(label) >= 2**63 else type(label)
