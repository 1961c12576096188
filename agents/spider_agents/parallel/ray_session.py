"""Connecting to a Ray cluster, or starting a private one that talks to no other machine."""

import logging
import os
import re
import secrets
import shutil
import signal
import site
import socket
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from spider_agents.support.source_files import is_installed, own_modules
from spider_agents.support.stopping import handling
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, user_path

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


def checked_for_ray(address: str | None, upload: Iterable[PathLike], devices: Iterable[Any]) -> list[Path]:
    """Refuse what jobs cannot do at this address (None means no Ray), and return the paths to upload."""
    paths = list(map(user_path, [upload] if isinstance(upload, str | os.PathLike) else upload))
    if address is None:
        if paths:
            raise ValueError("--upload is for the jobs of a Ray cluster: name one with --ray")
        return []
    check_address(address)
    for path in paths:
        if not path.exists() or from_here(path) is None:
            raise ValueError(f"cannot upload {path}: it is no file or folder in the working folder")
    for device in devices:
        if re.fullmatch(r"cuda:0*[1-9]\d*", str(device)):
            raise ValueError(
                f"device={device} does not work on Ray, which gives each job a GPU of its own and calls that "
                "cuda:0. Use device=cuda, and choose a node's GPUs with CUDA_VISIBLE_DEVICES when it starts"
            )
    return paths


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
def connect_to_ray(
    address: str, *, code: Iterable[str] = (), upload: Iterable[PathLike] = ()
) -> Iterator[None]:
    """Connect to the Ray cluster at `address` for the length of a `with` block, as `--ray` does.

    "local" starts a private one, on loopback, with no dashboard and no usage reports. The workers get the
    Python files in the working folder that the "module:name"s in `code` need, the paths in `upload`, and
    nothing else. A connection that the caller has made already is used as it is, and stays open.
    """
    paths = checked_for_ray(address, upload, ())
    from unittest.mock import patch

    import ray

    if ray.is_initialized():
        yield
        return
    paths += [file for file in own_modules(code).values() if not is_installed(file)]
    keywords: dict[str, Any] = {"logging_level": logging.ERROR}
    host, port = _host_and_port(address)
    with ExitStack() as stack:
        if parcel := _copied(paths, Path(stack.enter_context(tempfile.TemporaryDirectory()))):
            keywords["runtime_env"] = {"working_dir": str(parcel)}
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
            # Ray would leave its own handler of SIGTERM in place of the caller's.
            with (
                patch.dict(os.environ, variables),
                handling((signal.SIGTERM,), signal.getsignal(signal.SIGTERM)),
            ):
                ray.init(address, log_to_driver=False, **keywords)
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            raise ValueError(f"cannot use Ray at {address}: {error}") from None
        yield


def private_variables(home: Path) -> dict[str, str]:
    """Return the environment variables for a Ray on this machine alone. `home` is an empty folder.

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
    """Clear the access token that Ray has cached in this process, since a private cluster has its own."""
    with suppress(ImportError, AttributeError):  # before Ray had tokens
        import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def from_here(path: Path) -> Path | None:
    """Return the path from the working folder, or None for one outside it. Links are not followed."""
    path = Path(os.path.normpath(path.absolute()))
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else None


def _copied(paths: Iterable[Path], folder: Path) -> Path | None:
    """Copy those of the paths that are in the working folder, and return `folder` unless it stays empty."""
    for path in filter(None, map(from_here, paths)):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.copytree(path, folder / path, dirs_exist_ok=True)
        else:
            shutil.copy(path, folder / path)
    return folder if any(folder.iterdir()) else None
