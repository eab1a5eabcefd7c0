import json
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules, walk_packages

import pytest

from tests import benchmarks
from tests.reference import PACKAGES


@pytest.mark.parametrize("name", [module.name for module in iter_modules(benchmarks.__path__)])
def test_each_benchmark_imports_and_says_what_it_measures(name):
    assert import_module(f"tests.benchmarks.{name}").__doc__


@pytest.mark.parametrize("name", PACKAGES)
def test_public_names_complete_and_no_module_hides_one(name):
    package = import_module(name)
    assert set(package.__all__) <= set(dir(package))
    assert set(package.__all__).isdisjoint(one.name for one in iter_modules(package.__path__))


def test_importing_any_module_leaves_the_process_as_it_was():
    modules = [
        one.name
        for name in ("db", *PACKAGES)
        for one in walk_packages(import_module(name).__path__, f"{name}.")
        if one.name != "db.migrations.env"
    ]
    program = (
        "import gc, importlib, json, os, sys, cv2, keras\n"
        "def state(): return [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(),\n"
        "    cv2.getNumThreads(), os.fstat(2).st_ino, dict(os.environ)]\n"
        "before = state()\n"
        "for name in sys.argv[1:]: importlib.import_module(name)\n"
        "json.dump([before, state()], sys.stdout)"
    )
    before, after = json.loads(subprocess.check_output([sys.executable, "-c", program, *modules]))
    assert after == before
