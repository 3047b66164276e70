import pkgutil
from importlib import import_module

import pytest

import benchmarks


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(benchmarks.__path__)])
def test_a_benchmark_still_imports_and_says_what_it_is_for(name):
    assert import_module(f"benchmarks.{name}").__doc__
