"""Serve an index from PostgreSQL with pgvector. This needs psycopg, pyarrow and onnxruntime, and not lsml-dask.

python postgres.py DSN load items.parquet             a whole export, or one made with --since
python postgres.py DSN search transform.onnx x.npy    the nearest items of each row
"""

import json
import sys

import numpy as np
import onnxruntime
import psycopg
import pyarrow.parquet

SAME_SPACE = ("lsml.store", "lsml.view", "lsml.fit")


def load(database: psycopg.Connection, path: str) -> None:
    """Load an export in one transaction, so that a search sees all of it or nothing."""
    export = pyarrow.parquet.ParquetFile(path)
    origin = {key.decode(): value.decode() for key, value in export.schema_arrow.metadata.items()}
    with database.transaction():
        database.execute("CREATE EXTENSION IF NOT EXISTS vector")
        database.execute("CREATE TABLE IF NOT EXISTS items (id text PRIMARY KEY, embedding vector NOT NULL)")
        database.execute("CREATE TABLE IF NOT EXISTS origin (key text PRIMARY KEY, value text NOT NULL)")
        if "lsml.since" in origin:
            base = {"lsml.store": origin["lsml.store"], "lsml.view": origin["lsml.view"]}
            check(database, base | {"lsml.generation": origin["lsml.since"]}, path)
        else:
            database.execute("DELETE FROM items")

        database.execute("CREATE TEMPORARY TABLE changes (id text, embedding vector) ON COMMIT DROP")
        with database.cursor().copy("COPY changes FROM STDIN") as copy:
            for batch in export.iter_batches(columns=["id", "embedding"]):
                for row in batch.to_pylist():  # a removed item has no embedding
                    copy.write_row([row["id"], row["embedding"] and json.dumps(row["embedding"])])
        database.execute("DELETE FROM items WHERE id IN (SELECT id FROM changes)")
        database.execute("INSERT INTO items SELECT id, embedding FROM changes WHERE embedding IS NOT NULL")
        (count,) = database.execute("SELECT count(*) FROM items").fetchone()
        if count != int(origin["lsml.items"]):  # No file names an item that `lsml forget` has erased.
            raise ValueError(f"{path} would leave {count} items, not {origin['lsml.items']}. Load a whole export.")
        database.execute("DELETE FROM origin")
        database.cursor().executemany("INSERT INTO origin VALUES (%s, %s)", origin.items())


def search(database: psycopg.Connection, transform: onnxruntime.InferenceSession, vector, k: int = 10) -> list[tuple]:
    """Return the ids and distances of the items nearest to a vector of the kind that the store was built from."""
    origin = transform.get_modelmeta().custom_metadata_map
    check(database, {key: origin[key] for key in SAME_SPACE}, "The transform")
    (embeddings,) = transform.run(["embeddings"], {"vectors": np.asarray([vector], np.float32)})
    query = "SELECT id, embedding <-> %s::vector AS distance FROM items ORDER BY distance LIMIT %s"
    return database.execute(query, [json.dumps(embeddings[0].tolist()), k]).fetchall()


def check(database: psycopg.Connection, expected: dict[str, str], subject: str) -> None:
    """Refuse a file that belongs to other vectors than those in the database."""
    loaded = dict(database.execute("SELECT key, value FROM origin").fetchall())
    for key, value in expected.items():
        if loaded.get(key) != value:
            raise ValueError(f"{subject} needs {key} {value}, and the database holds {loaded.get(key)}.")


if __name__ == "__main__":
    dsn, action, *files = sys.argv[1:]
    with psycopg.connect(dsn, autocommit=True) as connection:
        if action == "load":
            load(connection, files[0])
        else:
            session = onnxruntime.InferenceSession(files[0])
            for row in np.load(files[1]):
                print(json.dumps(search(connection, session, row)))
