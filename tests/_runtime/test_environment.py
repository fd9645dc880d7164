"""A machine with no writable cache directory."""

from numba.core import caching

from loanwright._runtime.jit import jit_compile


def add_one(value):
    return value + 1


def test_functions_compile_without_a_writable_cache_directory(monkeypatch):
    def deny_access(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", deny_access)
    function = jit_compile(add_one)
    assert function(1) == 2
    assert function.stats.cache_path is None
