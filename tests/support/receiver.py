"""A training system that records what it is sent."""

import contextlib
import http.server
import json
import threading


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.answer(self.path)
        self.server.seen.append((status, self.path, body, self.headers))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def receiving():
    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.url, server.seen, server.answer = f"http://127.0.0.1:{server.server_port}", [], lambda _: (200, {})
        server.taken = lambda: [
            run["id"] for status, _, body, _ in server.seen if status == 200 for run in body["runs"]
        ]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
