import io


def written(save, *arrays, **options):
    """Return the bytes that a writer such as np.save puts in a file."""
    stream = io.BytesIO()
    save(stream, *arrays, **options)
    return stream.getvalue()
