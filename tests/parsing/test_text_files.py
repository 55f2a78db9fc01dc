import os
import threading

import pytest

from orbitsynth.errors import InputError
from orbitsynth.parsing.text_files import read_text

needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


def create_pipe(content, path):
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=(content,), daemon=True).start()
    return path


@needs_pipes
def test_a_pipe_is_read_from_its_first_byte(tmp_path):
    assert (
        read_text(create_pipe(b"line\r\n" * 5000, tmp_path / "pipe"), limit_mb=1) == "line\n" * 5000
    )


@needs_pipes
def test_the_limit_holds_for_files_and_for_pipes_which_state_no_size(tmp_path):
    (file := tmp_path / "file").write_bytes(bytes(2000))
    for path in (file, create_pipe(bytes(2000), tmp_path / "pipe")):
        with pytest.raises(InputError, match="larger than the limit"):
            read_text(path, limit_mb=0.001)
