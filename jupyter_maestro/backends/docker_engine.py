"""Reach the Docker engine, and get images into it. Everything here blocks."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import docker
import docker.errors
import docker.utils
import requests

from ..errors import BackendError
from ..jsontext import Json

LABEL = "org.jupyter.maestro"
# The image's name, bytes done and bytes in all; None for the last two when the pull has ended.
PullProgress = Callable[[str, int | None, int | None], None]


@contextlib.contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except docker.errors.APIError as error:
        raise BackendError(f"Docker could not {doing}: {error.explanation or error}") from None
    except (docker.errors.DockerException, requests.RequestException, OSError) as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        raise BackendError(
            f"No Docker engine answers ({cause}). Start Docker, set DOCKER_HOST, or use `--backend local`."
        ) from None


class Engine:
    def __init__(self) -> None:
        self._threads = threading.local()  # the SDK does not promise to be thread-safe
        self._clients: list[docker.DockerClient] = []
        with translated("start"), contextlib.closing(docker.from_env(timeout=5)) as client:
            self._version = client.api.api_version
            address = client.api.base_url
        if address.startswith(("https:", "http+docker://ssh")):
            raise BackendError("The Docker engine is on another machine, and a workspace is a folder on this one.")

    @property
    def api(self) -> Any:
        if not hasattr(self._threads, "client"):
            self._threads.client = docker.from_env(version=self._version, timeout=120)
            self._clients.append(self._threads.client)
        return self._threads.client.api

    @functools.cached_property
    def info(self) -> Json:
        with translated("describe itself"):
            return dict(self.api.info())

    def image(self, name: str, platform: str | None, progress: PullProgress) -> Json:
        with translated(f"get the image {name!r}"):
            with contextlib.suppress(docker.errors.NotFound):
                found = dict(self.api.inspect_image(name))
                if not platform or found["Architecture"] in platform.split("/"):
                    return found
            try:
                self._pull(name, platform, progress)
            finally:
                progress(name, None, None)
            return dict(self.api.inspect_image(name))

    def _pull(self, name: str, platform: str | None, progress: PullProgress) -> None:
        repository, tag = docker.utils.parse_repository_tag(name)
        layers: dict[str, tuple[int, int]] = {}
        progress(name, 0, 0)
        for event in self.api.pull(repository, tag or "latest", stream=True, decode=True, platform=platform):
            if "error" in event:
                raise BackendError(f"Docker could not get the image {name!r}: {event['error']}")
            layer, detail = event.get("id", ""), event.get("progressDetail") or {}
            if event.get("status") == "Downloading" and "total" in detail:
                layers[layer] = detail.get("current", 0), detail["total"]
            elif event.get("status") == "Download complete" and layer in layers:
                layers[layer] = layers[layer][1], layers[layer][1]
            progress(name, sum(done for done, _ in layers.values()), sum(size for _, size in layers.values()))

    def sweep(self, before: float) -> int:
        """Remove containers whose maker was killed before it could start them."""
        with translated("list containers"):
            unstarted = self.api.containers(all=True, filters={"label": LABEL, "status": "created"})
            stale = [container["Id"] for container in unstarted if container["Created"] < before]
            for container in stale:
                with contextlib.suppress(docker.errors.APIError):
                    self.api.remove_container(container, v=True)
        return len(stale)

    def close(self) -> None:
        for client in self._clients:
            client.close()
