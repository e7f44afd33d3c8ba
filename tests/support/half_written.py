"""Holds the real registry in the state that another writer leaves it in for an instant.

Its filesystem storage writes a file by emptying it and then filling it.
"""

from contextlib import contextmanager

LINKS = {
    "released blobs": "repositories/vllm/_layers/*/*/link",
    "staged blobs": "repositories/*-staging/_layers/*/*/link",
    "manifests": "repositories/*/_manifests/revisions/*/*/link",
    "tags": "repositories/*/_manifests/tags/*/current/link",
}


@contextmanager
def half_written(registry_folder, links):
    files = (registry_folder / "data/docker/registry/v2").glob(LINKS[links])
    contents = {file: file.read_bytes() for file in files}
    for file in contents:
        file.write_bytes(b"")
    try:
        yield
    finally:
        for file, content in contents.items():
            if not file.read_bytes():
                file.write_bytes(content)
