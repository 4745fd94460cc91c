import pytest

import fastgibbs as fg
from fastgibbs._data.readers.data import read_contents


def read_named_data(path, **options):
    found = read_contents(path, allow_missing=True, **options)
    return found.values, found.names


def reader_of_content(read_file, path):
    def read(content, **options):
        path.unlink(missing_ok=True)  # Writing over a file waits for the disk.
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, **options)

    return read


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return reader_of_content(fg.read_data, tmp_path_factory.mktemp("data") / "file")


@pytest.fixture(scope="module")
def read_named(tmp_path_factory):
    return reader_of_content(read_named_data, tmp_path_factory.mktemp("data") / "file")
