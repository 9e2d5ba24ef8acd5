#!/usr/bin/env python3
"""A validating plugin: every container of a Pod must have a memory limit.

It needs Python 3.9 and nothing else. plugin.yaml registers it.
"""

import argparse
import json
import ssl
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Object = dict[str, Any]

MAX_REVIEW = 8 << 20  # an UPDATE holds two objects of up to 3 MiB


def problems(pod: Object) -> list[str]:
    """The policy. A limit on the Pod as a whole covers all its containers."""

    def limited(part: Object) -> bool:
        return "memory" in part.get("resources", {}).get("limits", {})

    spec = pod["spec"]
    return [
        f"container {container['name']} has no resources.limits.memory"
        for container in spec.get("initContainers", []) + spec["containers"]
        if not limited(container) and not limited(spec)
    ]


def answer(review: Object) -> Object:
    """The reply to an AdmissionReview: in its version, and with its uid."""
    request = review["request"]
    found = problems(request["object"])
    response = {"uid": request["uid"], "allowed": not found}
    if found:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": "; ".join(found)}
    return {"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps connections open
    disable_nagle_algorithm = True  # or each reply on such a connection waits 40 ms
    timeout = 60  # longer than usher keeps an idle connection
    error_content_type = "text/plain"
    error_message_format = "%(message)s"

    def do_POST(self) -> None:
        if self.path.partition("?")[0] != "/validate":  # callers add ?timeout=
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        try:
            length = int(self.headers.get("Content-Length", ""))
            if not 0 < length <= MAX_REVIEW:
                raise ValueError(length)
            body = json.dumps(answer(json.loads(self.rfile.read(length)))).encode()
        except (AttributeError, KeyError, TypeError, ValueError):
            self.send_error(HTTPStatus.BAD_REQUEST, "expected an AdmissionReview of a Pod")
            return
        self.send_response(HTTPStatus.OK)  # for a denial too
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 256  # as many calls as usher makes at once


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=9444)
    parser.add_argument("--cert", help="serve HTTPS with this certificate, as a cluster requires")
    parser.add_argument("--key", help="the key of --cert")
    args = parser.parse_args()
    with Server((args.host, args.port), Handler) as server:
        if args.cert:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(args.cert, args.key)
            # Each handshake runs in its connection's thread, so a slow one holds up no other.
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        print(f"serving at {args.host}:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
