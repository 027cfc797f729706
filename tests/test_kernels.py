"""A compiled kernel must not outlive an edit."""

import os
import subprocess
import sys

BUILT_IN = "import sim.model.arrays\nsim.model.arrays.is_built_in = lambda file: True"
KERNEL = "from sim import kernel\n{}\n\n@kernel\ndef {}(x):\n    return {}\n"


def test_a_kernel_follows_an_edit_of_one_that_it_calls(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("from inner import inner", "outer", "inner(x) + 1"))
    for factor in (2, 30):
        (tmp_path / "inner.py").write_text(KERNEL.format("", "inner", f"{factor} * x"))
        command = [sys.executable, "-c", "import outer; print(outer.outer(5))"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == 5 * factor + 1
    assert not list(tmp_path.glob("__pycache__/*.nbi")), "only built-in kernels are cached"


def test_a_kernel_runs_where_nothing_can_be_cached(tmp_path):
    (blocked := tmp_path / "file").touch()  # a file in a folder's place stops even root from writing
    env = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    (tmp_path / "__pycache__").touch()
    (tmp_path / "fixed.py").write_text(KERNEL.format(BUILT_IN, "double", "2 * x"))
    command = [sys.executable, "-c", "import fixed; print(fixed.double(5))"]
    assert int(subprocess.check_output(command, cwd=tmp_path, env=env)) == 10
