"""A real log, a network that can be cut, and signed evidence. Both programs must be on PATH."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import datetime
import enum
import hashlib
import http.client
import http.server
import json
import logging
import re
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import anchord

ROOT = Path(__file__).absolute().parents[3]
PATIENCE = 60
KEY = Ed25519PrivateKey.generate()

logging.getLogger("anchord").addHandler(logging.NullHandler())


def base64url(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


PUBLIC_KEY = base64url(KEY.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw))


class Event(enum.Enum):
    STARTED = "lease_started"
    RENEWED = "renewal_succeeded"


@dataclasses.dataclass(frozen=True)
class Record:
    sequence: int
    event: Event
    occurred_at: str
    lease_id: str
    previous_record_hash: str | None
    detail: dict[str, Any]
    kind: str = "wcm-runtime-record/v1"
    algorithm: str = "Ed25519"
    weights_hash: str = "sha256:" + "1" * 64
    manifest_hash: str = "sha256:" + "2" * 64
    public_key_b64url: str = PUBLIC_KEY
    signature_b64url: str | None = None

    def members(self) -> dict[str, Any]:
        return {**vars(self), "event": self.event.value}

    def canonical(self) -> bytes:
        """WCM's spelling, for details with no null, whole float or control character."""
        present = {name: value for name, value in self.members().items() if value is not None}
        return json.dumps(present, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def lease(count: int, name: str = "lease", **detail: object) -> list[Record]:
    now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    records, previous = [], None
    for sequence in range(count):
        record = Record(sequence, Event.RENEWED if sequence else Event.STARTED, now, name, previous, detail)
        records.append(dataclasses.replace(record, signature_b64url=base64url(KEY.sign(record.canonical()))))
        previous = "sha256:" + hashlib.sha256(records[-1].canonical()).hexdigest()
    return records


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("it never happened")
        time.sleep(0.01)


Reply = tuple[int, dict[str, str], bytes]


class Proxy(http.server.ThreadingHTTPServer):
    """Stands before the log. A rule gives its own reply, or None to drop the connection."""

    def __init__(self, log: str) -> None:
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.log, self.url = log, f"http://127.0.0.1:{self.server_port}"
        self.rule: Callable[[ProxyHandler], Reply | None] = ProxyHandler.forward
        self.arrivals: list[float] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class ProxyHandler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Proxy

    def forward(self, query: str = "") -> Reply:
        with contextlib.closing(http.client.HTTPConnection(self.server.log.removeprefix("http://"))) as log:
            log.request("POST", self.path + query, self.body, dict(self.headers))
            response = log.getresponse()
            return response.status, {}, response.read()

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # Clients are killed.
            super().handle()

    def do_POST(self) -> None:
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.arrivals.append(time.monotonic())
        if (reply := self.server.rule(self)) is None:
            self.close_connection = True
            return
        status, headers, body = reply
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class LogTest(unittest.TestCase):
    """Gives each test a new log, which its clients reach through a proxy."""

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.addCleanup(scratch.cleanup)
        self.dir = Path(scratch.name)
        self.data, self.spool, self.receipts = self.dir / "data", self.dir / "spool", self.dir / "receipts.jsonl"
        self.token_file = self.data / "submit.token"
        self.proxy = self.new_proxy()
        self.serve()

    def new_proxy(self) -> Proxy:
        proxy = Proxy("")
        self.addCleanup(proxy.server_close)
        self.addCleanup(proxy.shutdown)
        return proxy

    def start(self, *command: str | Path, **options: Any) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(command, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def serve(self) -> None:
        output = self.dir / "serve.log"
        with output.open("wb") as file:
            flags = "--listen", "127.0.0.1:0", "--seal-interval", "0s"
            self.server = self.start("anchord", "serve", "--data", self.data, *flags, stderr=file, stdout=file)
        serving = re.compile(r"msg=serving url=(\S+)\s")
        eventually(lambda: serving.search(output.read_text()))
        self.proxy.log = serving.findall(output.read_text())[0]

    def client(self, url: str = "", token_file: Path | None = None) -> anchord.Client:
        token_file = token_file or self.token_file
        client = anchord.Client(url or self.proxy.url, spool=self.spool, token_file=token_file, receipts=self.receipts)
        self.addCleanup(client.close, 0)
        return client

    def runtime(self, records: list[Record], script: str) -> subprocess.Popen[bytes]:
        """Run a script in a process of its own, with `log` and `records`."""
        prelude = (
            "import anchord, json, os, signal, sys\n"
            "url, spool, token_file, receipts, path = sys.argv[1:]\n"
            "log = anchord.Client(url, spool=spool, token_file=token_file, receipts=receipts)\n"
            "records = json.load(open(path))\n"
        )
        arguments = self.proxy.url, self.spool, self.token_file, self.receipts, self.saved(records)
        command = sys.executable, "-Wignore::DeprecationWarning", "-c", prelude + script
        return self.start(*command, *arguments, cwd=ROOT / "client/python", stderr=subprocess.PIPE)

    def saved(self, records: list[Record]) -> Path:
        with tempfile.NamedTemporaryFile("w", dir=self.dir, delete=False) as file:
            json.dump([record.members() for record in records], file)
        return Path(file.name)

    def command(self, *command: str | Path, status: int = 0) -> str:
        ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
        self.assertEqual(ended.returncode, status, ended.stdout + ended.stderr)
        return ended.stdout

    def verify(self, *arguments: str | Path, status: int = 0) -> str:
        return self.command("anchor-verify", *arguments, "--log-policy", self.data / "policy", status=status)

    def assert_anchored(self, records: list[Record]) -> None:
        """The saved receipts prove every record, and the log took them in order."""
        self.verify("inclusion", self.saved(records), "--receipts", self.receipts)
        indices = {}
        for line in self.receipts.read_bytes().splitlines():
            with contextlib.suppress(ValueError):  # Torn by a kill.
                for entry in json.loads(line)["entries"]:
                    indices[base64.b64decode(entry["leaf"])[74:106]] = entry["index"]
        order = [indices[hashlib.sha256(record.canonical()).digest()] for record in records]
        self.assertEqual(order, sorted(order))
