import os
import subprocess
import sys

import pytest

MODULE = """
import sys
from lsml_dask.compute.kernels import INT, kernel

@kernel()
def add(one, other):
    return one + other

@kernel((INT,))
def double(number):
    return add(number, number)

assert "numba" not in sys.modules
print(double(21), sum(double.compiled().stats.cache_hits.values()))
"""


@pytest.mark.parametrize("is_private", [True, False])
def test_kernels_work_where_neither_the_install_nor_the_home_can_be_written(tmp_path, is_private):
    (tmp_path / "module.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()  # not even root can make a folder here, or in this home
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    environment |= {"HOME": str(tmp_path / "module.py"), "TMPDIR": str(tmp_path)}
    if not is_private:
        (shared := tmp_path / f"lsml-kernels-{os.getuid()}").mkdir()
        shared.chmod(0o777)
    command = [sys.executable, tmp_path / "module.py"]
    printed = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert printed == ["42 0\n", f"42 {int(is_private)}\n"]
