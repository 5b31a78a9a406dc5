"""Faults between Poolwatch and a real server, and a real nginx in front of Poolwatch."""

import contextlib
import json
import os
import re
import select
import socket
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import requests

from tests.lab.processes import Process, free_port, http, listening, tool


class FaultyProxy(ThreadingHTTPServer):
    """Passes requests on until `fault` is set: a function of the handler that returns True if it has answered."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, upstream, certificate=None, key=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        self.certificate = certificate
        self.fault = None
        self.seen = []
        """The path and headers of each request so far."""
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://127.0.0.1:{self.server_port}"
        self.silent = threading.Event()
        """While set, open streams swallow what they carry and never end."""
        self.closing = threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass


def answering(status, body=b"{}", **headers):
    """A fault that gives this answer to every request."""

    def fault(handler):
        handler.answer(status, body, headers)
        return True

    return fault


def hanging(handler):
    """A fault that never answers."""
    handler.server.closing.wait(60)
    return True


def query_of(path):
    return parse_qs(urlsplit(path).query)["query"][0]


def refusing(is_refused, status=400):
    """A fault that turns away the PromQL queries for which a function is true."""

    def fault(handler):
        if not is_refused(query_of(handler.path)):
            return False
        handler.answer(status, json.dumps({"status": "error", "error": "not here"}).encode())
        return True

    return fault


def lacks_an_exact_name(query):
    without_strings = re.sub(r'"(?:[^"\\]|\\.)*"', '""', query)
    return bool(re.search(r"__name__\s*(=~|!~|!=)|(?<![\w:])\{", without_strings))


def strict(handler):
    """A fault that refuses what nginx does, a long request line, and what Google's managed Prometheus does."""
    if len(handler.raw_requestline) > 8192:
        handler.answer(414, b"")
        return True
    return refusing(lacks_an_exact_name)(handler)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # Or each answer's body would wait 40 ms for the acknowledgement of its headers.
    disable_nagle_algorithm = True

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def forward(self, path=None):
        headers = {name: self.headers[name] for name in ("Accept", "Authorization") if name in self.headers}
        headers["Accept-Encoding"] = "identity"
        verify = str(self.server.certificate) if self.server.certificate else True
        return http().get(
            self.server.upstream + (path or self.path), headers=headers, verify=verify, stream=True, timeout=60
        )

    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers)))
        if self.server.fault and self.server.fault(self):
            return
        with contextlib.suppress(requests.RequestException), self.forward() as response:
            self.send_response(response.status_code)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in _chunks(response):
                if self.server.silent.is_set():
                    self.server.closing.wait(60)
                    break
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, *_):
        pass


def _chunks(response):
    yield from response.iter_content(None)
    yield b""


class Socks(socketserver.ThreadingTCPServer):
    """A SOCKS5 proxy that leads every name to one loopback port."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _SocksHandler)
        self.target = ("127.0.0.1", port)
        self.url = f"socks5://127.0.0.1:{self.server_address[1]}"
        self.asked_for = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _SocksHandler(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        client.recv(257)
        client.sendall(b"\x05\x00")
        # Five bytes come before the name, and the port after it.
        self.server.asked_for.append(client.recv(262)[5:-2].decode())
        with socket.create_connection(self.server.target) as target, contextlib.suppress(OSError):
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            while True:
                ready, *_ = select.select([client, target], [], [])[0]
                if not (data := ready.recv(65_536)):
                    return
                (target if ready is client else client).sendall(data)


def nginx(folder, ports, prefix, port=None):
    """Passes requests to the first Poolwatch that answers, with the settings that docs/deploy.md gives."""
    port = port or free_port()
    # As root, nginx looks up a group called nobody, which Debian lacks.
    user = "" if os.getuid() else "user root;"
    temporary = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    first, *backups = ports
    servers = f"server 127.0.0.1:{first};"
    for backup in backups:
        servers += f" server 127.0.0.1:{backup} backup;"
    (folder / "nginx.conf").write_text(f"""
        {user} daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr; events {{}}
        http {{
          access_log off; {temporary}
          map $http_upgrade $upgrade_or_close {{ default upgrade; "" close; }}
          upstream poolwatch {{ {servers} }}
          server {{
            listen 127.0.0.1:{port};
            location {prefix}/ {{
              proxy_pass http://poolwatch;
              proxy_http_version 1.1;
              proxy_set_header Host $http_host;
              proxy_set_header Upgrade $http_upgrade;
              proxy_set_header Connection $upgrade_or_close;
            }}
          }}
        }}""")

    command = [tool("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    return Process(command, folder / "nginx.log", lambda: listening(port))
