"""A reverse proxy on a loopback port, in front of a server that a test has started."""

import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextmanager
def reverse_proxy(url, *, keeps_host):
    """Gives the proxy's address. Caddy passes the Host header on; nginx and Apache replace it."""
    behind = urlsplit(url).netloc

    class Forwarder(BaseHTTPRequestHandler):
        def forward(self):
            headers = dict(self.headers) | ({} if keeps_host else {"Host": behind})
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            connection = HTTPConnection(behind)
            connection.request(self.command, self.path, body or None, headers)
            reply = connection.getresponse()
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.read())
            connection.close()

        do_GET = do_POST = forward

    class Proxy(ThreadingHTTPServer):
        request_queue_size = 64

    with Proxy(("127.0.0.1", 0), Forwarder) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://localhost:{proxy.server_port}"
        proxy.shutdown()
