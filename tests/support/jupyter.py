"""A real Jupyter server with the extension, under a base URL, and a client of it."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from dataclasses import dataclass

from .machine import until

TOKEN, BASE_URL = "test-token", "/user/a/"
CONFIG = f"""
c.ServerApp.base_url = {BASE_URL!r}
c.ServerApp.port = 0
c.ServerApp.ip = "127.0.0.1"
c.ServerApp.allow_root = True
c.ServerApp.open_browser = False
c.ServerApp.allow_unauthenticated_access = False
c.IdentityProvider.token = {TOKEN!r}
c.LabApp.expose_app_in_browser = True
c.LabApp.news_url = ""
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.extension_manager = "readonly"
"""
# Each token is a user of that name.
USERS_BY_TOKEN = """
from jupyter_server.auth import IdentityProvider, User

class ByToken(IdentityProvider):
    def get_user(self, handler):
        handler._token_authenticated = True
        return (token := self.get_token(handler)) and User(token) or None

c.ServerApp.identity_provider_class = ByToken
"""


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Jupyter:
    url: str
    process: subprocess.Popen
    environment: dict

    def open(self, method, path, body=None, token=TOKEN):
        headers = {"Authorization": f"token {token}"} if token else {}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
        except urllib.error.HTTPError as error:
            return error

    def __call__(self, method, path, body=None, token=TOKEN):
        with self.open(method, path, body, token) as response:
            return Response(response.status, dict(response.headers), response.read())

    def socket_url(self, path, token=TOKEN):
        return f"ws{self.url[4:]}{path}?token={token}"


def private_environment(folder):
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    return os.environ | {name: str(folder / name.lower()) for name in names}


@contextlib.contextmanager
def serving(root, folder, config="", app="jupyterlab"):
    """`folder` takes the server's own files."""
    environment = private_environment(folder)
    (folder / "jupyter_config_dir/labconfig").mkdir(parents=True)
    no_news = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
    (folder / "jupyter_config_dir/labconfig/page_config.json").write_text(json.dumps(no_news))
    (folder / "jupyter_config_dir/jupyter_server_config.py").write_text(CONFIG + config)
    command = [sys.executable, "-P", "-m", app]
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(
            command, cwd=root, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        try:

            def address():
                assert process.poll() is None, (folder / "server.log").read_text()
                with contextlib.suppress(OSError, ValueError):
                    about = json.loads((folder / f"jupyter_runtime_dir/jpserver-{process.pid}.json").read_text())
                    socket.create_connection(("127.0.0.1", about["port"])).close()
                    return about["url"]

            yield Jupyter(until(address, 60), process, environment)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
    log = (folder / "server.log").read_text()
    assert "Uncaught exception" not in log and "/jupyter_maestro/" not in log, log
