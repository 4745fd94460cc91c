import pytest

import fastgibbs as fg


def read_named_data(path, **options):
    table = fg.read_table(path, **options)
    return table.values, table.names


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


@pytest.fixture(scope="module")
def table_of(tmp_path_factory):
    return reader_of_content(fg.read_table, tmp_path_factory.mktemp("data") / "file")
