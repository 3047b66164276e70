import os
import re
import subprocess
import sys

import pytest

from lsml_dask.settings import Request
from tests.support import LSML, name_of, snapshot


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--method nope", "'nope' is not a method"),
        ("--method auto,lsml", "auto alone"),
        ("--method rca,2dsml", "must come first"),
        ("--method 2dsml --dim 0 --features ccv", "ccv features have none"),
        ("--method 2dsml --dim 20", "--dim 0"),
        ("--method lsml-paper --dim 0 --features pixels", "1,024 dimensions"),
        ("--features sift", "ccv, pixels"),
        ("--features pixels --set pixels.size=99x99", "9,801 pixel values"),
        ("--dim -1", "dim=-1"),
        ("--dim many", "'--dim'"),
        ("--set lam=1", "METHOD.KEY=VALUE"),
        ("--set lsml.lambda=1", "no parameter 'lambda'. It has: n_neighbors"),
        ("--set lsml.lam=lots", "lsml.lam='lots'"),
        ("--set nope.x=1", "there is no 'nope'"),
        ("--unset nope", "name a setting"),
        ("--config missing.toml", "missing.toml"),
        ("--workers 1 --memory-limit lots", "--memory-limit lots"),
        ("--scheduler tcp://127.0.0.1:1", "size a local cluster"),
        ("--nope", "--nope"),
    ],
)
def test_a_bad_flag_is_one_message_and_changes_nothing(photos, taught, lsml, arguments, words):
    before = snapshot(taught)
    assert words in lsml("index", photos, "--store", taught, *arguments.split()).refusal
    assert snapshot(taught) == before


def test_other_bad_arguments(photos, taught, tmp_path, lsml):
    (tmp_path / "text.jpg").write_text("no")
    for arguments, words in [
        (["index", photos, "--store", photos], "not a store"),
        (["index", photos, "--store", tmp_path / "text.jpg"], "is a file"),
        (["index", photos, "--store", "ftp://127.0.0.1/x"], "not a usable object-store URL"),
        (["index", photos, "--store", tmp_path / "new", "--no-refit"], "has none yet"),
        (["info", tmp_path / "new"], "no store"),
        (["query", taught], "Give an image"),
        (["query", taught, "--id", "nope"], "No item has the id 'nope'"),
        (["query", taught, "--id", name_of(0), "-k", 0], "-k"),
        (["query", taught, tmp_path / "text.jpg"], "not an image"),
        (["query", taught, tmp_path / "missing.jpg"], "No such file"),
        (["export", taught, tmp_path / "out.xml"], ".parquet"),
        (["export", taught, tmp_path / "no/out.npz"], "folder does not exist"),
        (["export", taught, tmp_path / "out.npz", "--generation", 5], "no generation 5"),
        (["gc", taught, "--keep", 0], "--keep"),
    ]:
        assert words in lsml(*arguments).refusal
    assert not (tmp_path / "new").exists()


def test_the_text_outputs_say_the_main_thing(photos, taught, lsml):
    assert "Nothing is new" in lsml("index", photos, "--store", taught).out
    chosen = lsml("index", photos, "--store", taught, "--method", "auto")
    assert "Generation 2: 30 items" in chosen.out and "12 marks" in chosen.out
    assert "contrastive,lsml" in lsml("info", taught).out
    assert len(lsml("history", taught).out.splitlines()) == 3
    assert "Kept generations 1, 2" in lsml("gc", taught).out
    assert "Whole" in lsml("verify", taught).out


def test_help_and_query_load_no_scheduler_and_compile_nothing(photos, taught):
    heavy = {"prefect", "distributed", "dask", "sklearn", "faiss", "pyarrow"}
    for arguments, absent in [
        (["--help"], {"prefect", "distributed", "numba", "numpy"}),
        (["query", taught, "--id", name_of(0)], heavy | {"numba", "zarr", "PIL", "scipy.sparse"}),
        (["query", taught, photos / name_of(0)], heavy),
    ]:
        command = [sys.executable, "-X", "importtime", *LSML[1:], *arguments]
        env = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
        ran = subprocess.run(command, capture_output=True, text=True, check=True, env=env)
        loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
        assert "typer" in loaded and not loaded & absent
    assert "data loaded" in ran.stdout and "data saved" not in ran.stdout


def test_the_demo_shows_a_gain_and_writes_a_report(tmp_path):
    out = subprocess.run([*LSML, "demo"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    before, after = (
        [float(x) for x in line.split()[1:]] for line in out.splitlines() if line.startswith(("before", "after"))
    )
    assert after[0] > before[0] and after[1] > before[1] + 0.1
    assert (tmp_path / "lsml-demo/report.html").stat().st_size > 100_000


@pytest.mark.parametrize(
    ("features", "library", "extra"), [("hf:x/y", "torch", "models"), ("onnx:x", "onnxruntime", "onnx")]
)
def test_a_missing_extra_says_what_to_install(photos, store, lsml, monkeypatch, features, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    assert f"lsml-dask[{extra}]" in lsml("index", photos, "--store", store, "--features", features).refusal


def test_help_begins_with_what_a_newcomer_needs_and_leaves_out_no_flag(lsml):
    def first_group(text):
        return re.findall(r"^  (\S+)", text.partition("To start with:\n")[2].partition("\n\n")[0], re.M)

    assert first_group(lsml("--help").out) == ["demo", "index", "serve", "query", "neighbors"]
    flags = lsml("index", "--help").out
    assert first_group(flags) == ["--store", "--features", "--labels", "--pairs", "--keep"]
    assert all(f"  --{name.replace('_', '-')} " in flags for name in Request.model_fields)


def test_a_log_gets_no_progress(photos, store, lsml):
    ran = lsml("index", photos, "--store", store, "--labels-from-folders", "--method", "lsml")
    assert (ran.status, ran.err) == (0, "")
