"""Messages on a pipe: one line of JSON, then the bytes of each array that it refers to."""

import json
from typing import IO, Any

import numpy as np

ARRAY_KEY = "__array__"


def write_message(stream: IO[bytes], message: Any) -> None:
    """Write `message`, which is JSON data that may contain NumPy arrays and scalars."""
    arrays = []

    def encode_array(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(np.ascontiguousarray(value))
        return {ARRAY_KEY: [value.dtype.str, value.shape]}

    stream.write(json.dumps(message, default=encode_array).encode() + b"\n")
    for array in arrays:
        stream.write(array.reshape(-1).view(np.uint8).data)
    stream.flush()


def read_message(stream: IO[bytes]) -> Any:
    """Return the next message. Its arrays are read-only.

    Raises:
        EOFError: The stream ended before the message was complete.
    """

    def decode_array(mapping: dict[str, Any]) -> Any:
        if ARRAY_KEY not in mapping:
            return mapping
        dtype, shape = mapping[ARRAY_KEY]
        byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if len(buffer := stream.read(byte_count)) < byte_count:
            raise EOFError
        return np.frombuffer(buffer, dtype).reshape(shape)

    if not (header := stream.readline()).endswith(b"\n"):
        raise EOFError
    return json.loads(header, object_hook=decode_array)
