"""Connecting to a Ray cluster, or starting a private one that talks to no other machine."""

import logging
import os
import secrets
import site
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from spider_gym.support.extras import require

# Whatever its name says, this keeps Ray on loopback on Linux too, and from probing an outside address.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}
# On a busy machine, Ray's own limits would take a slow start for a failed one.
_PATIENCE = {
    "RAY_gcs_server_port_wait_time_s": "600",
    "RAY_raylet_start_wait_time_s": "600",
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_health_check_failure_threshold": "60",
}


def check_address(address: str) -> None:
    require("ray", "Running on Ray")
    if address not in ("auto", "local"):
        host, port = _host_and_port(address)
        if not host or not port:
            raise ValueError(f"a Ray address is HOST:PORT, ray://HOST:PORT, auto or local, not {address!r}")


def _host_and_port(address: Any) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit("//" + address.removeprefix("ray://"))
        return parts.hostname, parts.port
    except (AttributeError, ValueError):
        return None, None


@contextmanager
def connected(address: str, names: Iterable[str], skip: Path | None) -> Iterator[None]:
    """A connection that the caller has made already is used as it is, and stays open."""
    check_address(address)
    from unittest.mock import patch

    import ray

    if ray.is_initialized():
        yield
        return
    keywords: dict[str, Any] = {"runtime_env": _own_code(names, skip), "logging_level": logging.ERROR}
    host, port = _host_and_port(address)
    with ExitStack() as stack:
        variables = dict(_NO_REPORTS)
        if host in ("local", "localhost", "127.0.0.1", "::1"):
            # Ray reads the variable when it is imported, which may be long ago.
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False, create=True))
            variables |= _LOOPBACK
        if address == "local":
            variables |= private_variables(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            keywords["include_dashboard"] = False
            _forget_token()
            stack.callback(_forget_token)
        stack.callback(ray.shutdown)
        try:
            if port:  # Ray itself would keep trying for many minutes
                socket.create_connection((host, port), timeout=10).close()
            with patch.dict(os.environ, variables):
                ray.init(address, log_to_driver=False, **keywords)
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            raise ValueError(f"cannot use Ray at {address}: {error}") from None
        yield


def private_variables(home: Path) -> dict[str, str]:
    """The environment for a Ray on this machine alone. `home` is an empty folder.

    Even with usage reports off, Ray asks the clouds' metadata addresses where it runs, unless it finds a
    cluster's description in the home folder. So it gets another home, with an empty description.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    usual = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
    }
    own = {"HOME": str(home), "USERPROFILE": str(home), "RAY_AUTH_TOKEN": secrets.token_hex()}
    return own | usual | _LOOPBACK | _NO_REPORTS | _PATIENCE


def _forget_token() -> None:
    """Ray keeps the first access token that a process has read, and a private cluster has one of its own."""
    with suppress(ImportError, AttributeError):  # before Ray had tokens
        import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def _own_code(names: Iterable[str], skip: Path | None) -> dict[str, Any]:
    """Ray uploads the working folder, if a "module:factory" among these names was imported from it."""
    here, installed = Path.cwd(), Path(sysconfig.get_path("purelib"))
    modules = [sys.modules.get(name.partition(":")[0]) for name in names if ":" in name]
    files = [Path(file).absolute() for module in modules if (file := getattr(module, "__file__", None))]
    if not any(file.is_relative_to(here) and not file.is_relative_to(installed) for file in files):
        return {}
    left_out = [path.absolute() for path in (skip, Path(sys.prefix)) if path]
    excludes = [f"/{path.relative_to(here).as_posix()}/" for path in left_out if here in path.parents]
    return {"working_dir": str(here), "excludes": [".git", "__pycache__", *excludes]}
