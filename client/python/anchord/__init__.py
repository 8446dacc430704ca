"""Anchor WCM records and VSTD-3 roots in an anchord log.

    log = anchord.Client("http://127.0.0.1:8080", spool="spool", token_file="submit.token")
    log.anchor(record)  # returns at once
    log.flush(5)        # before exit: True if everything is anchored

This module delivers and does not verify: `anchor-verify inclusion` checks the receipts.
"""

from __future__ import annotations

import atexit
import base64
import contextlib
import dataclasses
import email.utils
import enum
import fcntl
import hashlib
import http.client
import json
import logging
import os
import queue
import random
import re
import tempfile
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

__all__ = ["AnchorMixin", "Client", "Receipt", "Refused", "RootSigner"]

_SPOOL_FORMAT = b"anchord-spool/v1\n"
# Far below the log's limits, because decoding an answer holds the interpreter's lock.
_BATCH_RECORDS = 1024
_BATCH_BYTES = 1 << 20
_SOCKET_TIMEOUT = 30.0
_MAX_BACKOFF = 5.0
_MAX_RETRY_AFTER = 600.0
_SYNC_DELAY = 0.01  # Gathers records into one sync, and spares it for those that the log takes sooner.
_IDLE_POLL = 1.0  # How soon what a dead process left in the spool is noticed.
_EXIT_TIMEOUT = 2.0

_logger = logging.getLogger("anchord")
_T = TypeVar("_T")
_StrPath = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Receipt:
    """The log's proof of one entry, unverified. The leaf and hashes are in base64."""

    index: int
    duplicate: bool
    leaf: str
    proof: list[str]
    checkpoint: str


class Refused(Exception):
    """The log will not take a record as it is."""


def _plain(value: Any) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"anchord takes SDK records and dicts of JSON values, not {type(value).__name__}")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def _encode(record: object) -> bytes:
    """Spell a record as one line. Any spelling of the same values verifies, since the log canonicalises."""
    members = record if isinstance(record, dict) else _plain(record)
    if not isinstance(members, dict) or "custody_chain" in members:
        raise TypeError("anchord takes one record at a time")
    # The rest of an evidence object is raw quotes, which must not leave the machine.
    if "cpu" in members or "memory_fingerprint" in members:
        if not members.get("memory_fingerprint"):
            raise ValueError("the evidence object has no sweep in memory_fingerprint")
        return _encode(members["memory_fingerprint"])
    return _encoder.encode(members).encode()


def _read_text(path: _StrPath) -> str:
    raw = Path(path).read_bytes()
    return raw.decode(json.detect_encoding(raw), "replace").strip()


def _open_private(path: _StrPath, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _sync(path: _StrPath) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_whole(path: Path, data: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        file.write(data)
    _sync(file.name)
    Path(file.name).replace(path)
    _sync(path.parent)


class _Spool:
    """A directory that any number of processes share.

    Each appends to incoming.jsonl without a lock. Whichever holds the directory's lock renames
    that to sending.jsonl, sends it and removes it. Sending a record twice is harmless.
    """

    def __init__(self, path: _StrPath) -> None:
        self.path = Path(path).absolute()
        self.incoming, self.sending = self.path / "incoming.jsonl", self.path / "sending.jsonl"
        self.refused, self.format = self.path / "refused", self.path / "format"
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not self.format.exists():
            _write_whole(self.format, _SPOOL_FORMAT)
            _sync(self.path.parent)
        self.check_format()
        self.refused.mkdir(0o700, exist_ok=True)

    def check_format(self) -> None:
        if (found := self.format.read_bytes()) != _SPOOL_FORMAT:
            raise ValueError(f"{self.path} has the format {found[:40]!r}; this version reads only {_SPOOL_FORMAT!r}")

    def append(self, line: bytes) -> None:
        data = b"\n%b\n" % line  # The first newline ends whatever a killed writer left.
        while True:
            descriptor = _open_private(self.incoming, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            try:
                if os.write(descriptor, data) < len(data):
                    raise OSError(f"no room in {self.path}")
                # If the file was renamed meanwhile, its sender may have missed the line.
                with contextlib.suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(descriptor), self.incoming.stat()):
                        return
            finally:
                os.close(descriptor)

    def sync(self) -> None:
        try:
            for path in (self.incoming, self.sending):  # In the order that a record moves.
                with contextlib.suppress(FileNotFoundError):
                    _sync(path)
                    _sync(self.path)
        except OSError as error:
            _logger.error("cannot sync the spool: %s", error)

    def batches(self) -> Iterator[list[bytes]]:
        """Yield all that is spooled, forgetting it as the caller comes back for more. Hold the lock."""
        self.check_format()
        if self.sending.exists():
            yield from self._batches_sending()
        if self.incoming.exists():
            self.incoming.rename(self.sending)
            yield from self._batches_sending()

    def _batches_sending(self) -> Iterator[list[bytes]]:
        with self.sending.open("rb", buffering=0) as file:
            rest = b""  # At the end, a line for which append has not returned.
            while block := file.read(_BATCH_BYTES):
                *lines, rest = (rest + block).split(b"\n")
                yield list(filter(None, lines))
        self.sending.unlink()

    def set_aside(self, line: bytes, reason: str) -> None:
        name = self.refused / hashlib.sha256(line).hexdigest()[:16]
        _write_whole(name.with_suffix(".txt"), f"{reason}\n".encode(errors="replace"))
        _write_whole(name.with_suffix(".json"), line + b"\n")
        _logger.error("a record was refused, and set aside as %s.json: %r", name, reason)


@dataclasses.dataclass
class _Answer:
    status: int  # 0 if there was none.
    detail: str
    body: bytes = b""
    members: dict[str, Any] = dataclasses.field(default_factory=dict)
    retry_after: float = 0.0

    def proves(self, count: int) -> bool:
        entries = self.members.get("entries")
        return (
            self.status == 200
            and isinstance(self.members.get("checkpoint"), str)
            and isinstance(entries, list)
            and len(entries) == count
            and all(isinstance(entry, dict) and "proof" in entry for entry in entries)
        )

    def culprit(self, count: int) -> int | None:
        """The record at fault. An answer that names none is about the token, the log or a proxy."""
        item = self.members.get("item")
        if self.status in (400, 403, 413) and isinstance(item, int) and 0 <= item < count:
            return item
        return 0 if self.status == 413 and count == 1 else None

    def receipt(self, position: int) -> Receipt:
        entry = self.members["entries"][position]
        return Receipt(entry["index"], entry["duplicate"], entry["leaf"], entry["proof"], self.members["checkpoint"])


def _retry_after(header: str) -> float:
    with contextlib.suppress(ValueError, OverflowError):
        wait = int(header) if header.isdigit() else email.utils.parsedate_to_datetime(header).timestamp() - time.time()
        return min(max(wait, 0.0), _MAX_RETRY_AFTER)
    return 0.0


class _Log:
    """One kept-alive connection. http.client follows no redirect, so the token goes nowhere else."""

    def __init__(self, url: str, token: Callable[[], str]) -> None:
        parts = urllib.parse.urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError("url must be a log's http or https URL, such as http://127.0.0.1:8080")
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self.connection = kind(parts.hostname, parts.port or kind.default_port, timeout=_SOCKET_TIMEOUT)
        self.path, self.token = parts.path.rstrip("/") + "/v1/entries", token

    def post(self, lines: list[bytes]) -> _Answer:
        try:
            headers = {"Content-Type": "application/jsonl"}
            if token := self.token():
                headers["Authorization"] = f"Bearer {token}"
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # A refusal may come before the end.
                self.connection.request("POST", self.path, b"\n".join(lines), headers)
            with self.connection.getresponse() as response:
                body = response.read((256 << 10) + len(lines) * (4 << 10))
                if response.status != 200 or not response.isclosed():
                    self.connection.close()
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.connection.close()
            return _Answer(0, f"cannot submit to {self.connection.host}: {error}")
        members: dict[str, Any] = {}
        with contextlib.suppress(ValueError, TypeError, RecursionError):  # A proxy's page leaves the status to speak.
            members = {**json.loads(body)}
        detail = re.sub(r"^item \d+: ", "", str(members.get("detail", "no proofs came with it"))[:500])
        retry_after = _retry_after(response.getheader("Retry-After", ""))
        return _Answer(response.status, f"the log answered {response.status}: {detail}", body, members, retry_after)


def _append_receipts(path: Path, answer: _Answer) -> None:
    line = b'{"format":"anchord-receipts/v1",%b\n' % answer.body.strip()[1:].replace(b"\n", b"")
    with path.open("a+b") as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            line = b"\n" + line
        file.write(line)
        file.flush()
        os.fsync(file.fileno())


class _Closed(Exception):
    """Unwinds the sender."""


@dataclasses.dataclass(eq=False)
class _Errand:
    """A record whose receipt is wanted in this process, whichever sends it from the spool."""

    line: bytes
    receipt: futures.Future[Receipt] = dataclasses.field(default_factory=futures.Future)


class _Worker:
    """One process's threads. Syncing has its own, so that a stalled network cannot delay it."""

    def __init__(self, spool: _Spool, log: _Log, receipts: Path | None) -> None:
        self.spool, self.log, self.receipts = spool, log, receipts
        self.lock = os.open(spool.path, os.O_RDONLY)
        # SimpleQueue.put is safe even in a signal handler.
        self.to_sync: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.to_send: queue.SimpleQueue[_Errand | futures.Future[None] | None] = queue.SimpleQueue()
        self.errands: set[_Errand] = set()
        self.closed, self.hurry = threading.Event(), threading.Event()
        self.batch_size, self.backoff, self.problem = _BATCH_RECORDS, 0.0, ""
        for target in (self._keep_syncing, self._keep_sending):
            threading.Thread(target=target, name="anchord", daemon=True).start()

    def nudge(self) -> None:
        for pending in (self.to_sync, self.to_send):
            if pending.empty():
                pending.put(None)

    def _keep_syncing(self) -> None:
        while not self.closed.wait(_SYNC_DELAY):
            self.spool.sync()
            self.to_sync.get()

    def _keep_sending(self) -> None:
        flushes: list[futures.Future[None]] = []
        errands: list[_Errand] = []
        while not self.closed.is_set():
            try:
                try:
                    self._drain()
                finally:  # What the spool could not hold must be sent even if the spool is unusable.
                    self._deliver([errand.line for errand in errands if not errand.receipt.done()])
                    errands.clear()
                while flushes:
                    flushes.pop().set_result(None)
            except _Closed:
                break
            except Exception as error:  # The thread must outlive a full disk.
                self._note(f"cannot send the spool: {error}")
            with contextlib.suppress(queue.Empty):
                request = self.to_send.get(timeout=_IDLE_POLL)
                while True:
                    if isinstance(request, _Errand):
                        errands.append(request)
                    elif request is not None:
                        flushes.append(request)
                    request = self.to_send.get_nowait()
        self.log.connection.close()
        lock, self.lock = self.lock, -1
        os.close(lock)

    def _drain(self) -> None:
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        try:
            for lines in self.spool.batches():
                self._deliver(lines)
        finally:
            fcntl.flock(self.lock, fcntl.LOCK_UN)

    def _deliver(self, lines: list[bytes]) -> None:
        """Return once every line is anchored or set aside."""
        while lines:
            if self.closed.is_set():
                raise _Closed
            batch = lines[: self.batch_size]
            answer = self.log.post(batch)
            if answer.proves(len(batch)):
                if self.receipts:
                    _append_receipts(self.receipts, answer)
                for errand in self._take_errands(batch):
                    errand.receipt.set_result(answer.receipt(batch.index(errand.line)))
                del lines[: len(batch)]
                self.batch_size, self.backoff, self.problem = min(2 * self.batch_size, _BATCH_RECORDS), 0.0, ""
            elif (culprit := answer.culprit(len(batch))) is not None:
                self.spool.set_aside(batch[culprit], answer.detail)
                for errand in self._take_errands([lines.pop(culprit)]):
                    errand.receipt.set_exception(Refused(answer.detail))
                self.batch_size = max(culprit, 1)  # Many bad records must not each cost a whole batch.
            else:
                if answer.status in (0, 408, 413):
                    self.batch_size = max(len(batch) // 2, 1)
                if answer.status != 413:
                    self._pause(answer)

    def _take_errands(self, lines: list[bytes]) -> set[_Errand]:
        sent = set(lines) if self.errands else set()
        taken = {errand for errand in self.errands.copy() if errand.line in sent}
        self.errands -= taken
        return taken

    def _pause(self, answer: _Answer) -> None:
        if self.backoff or answer.status:  # One dropped connection is ordinary.
            self._note(answer.detail)
        if answer.retry_after:
            self.closed.wait(answer.retry_after)
        elif self.hurry.wait(self.backoff * random.uniform(0.5, 1)):
            self.hurry.clear()
            self.backoff = 0.0
        self.backoff = min(max(2 * self.backoff, 0.05), _MAX_BACKOFF)

    def _note(self, problem: str) -> None:
        if problem != self.problem:
            _logger.warning("still trying: %r", problem)
        self.problem = problem


class Client:
    """Sends records to one log, in order, through a spool that outlives the process.

    It is safe in threads and after fork. Processes may share a spool, on a local disk, if they
    use the same log. A token_file is read for each request, so it can be replaced. Proofs are
    appended to the file receipts, if one is given.
    """

    def __init__(
        self,
        url: str,
        *,
        spool: _StrPath,
        token: str = "",
        token_file: _StrPath | None = None,
        receipts: _StrPath | None = None,
    ) -> None:
        if token and token_file:
            raise ValueError("give token or token_file, not both")
        self._url, self._token = url, token.strip()
        self._token_file = Path(token_file).absolute() if token_file else None
        self._read_token()
        self._spool = _Spool(spool)
        self._receipts = Path(receipts).absolute() if receipts else None
        if self._receipts:
            self._receipts.touch()
            _sync(self._receipts.parent)
        self._closed, self._starting = False, threading.RLock()
        self._worker: _Worker | None = None
        self._started()
        _clients.add(self)

    def anchor(self, record: object) -> None:
        """Spool a signed WCM record or sweep, as an SDK object or a dict, and return at once.

        It is with the kernel on return, so it survives kill -9. Syncing and sending happen on
        other threads. TypeError or ValueError means that the record is not JSON.
        """
        self._accept(_encode(record), wait=False)

    def anchor_and_wait(self, record: object, timeout: float = 30.0) -> Receipt:
        """Anchor a record after those before it, and block until its proof comes.

        Raises Refused, or TimeoutError, after which the record is still sent.
        """
        errand = self._accept(_encode(record), wait=True)
        assert errand
        return self._await(errand.receipt, timeout)

    def flush(self, timeout: float = 30.0) -> bool:
        """Block until all that the spool has taken is anchored, and say whether it is.

        False means that time ran out or that refused() is not empty; nothing is lost.
        """
        drained: futures.Future[None] = futures.Future()
        self._started().to_send.put(drained)
        try:
            self._await(drained, timeout)
        except TimeoutError:
            return False
        return not any(self._spool.refused.glob("*.json"))

    def refused(self) -> dict[Path, str]:
        """The file of each record that was set aside, with the reason. Delete one to dismiss it."""
        return {path: _read_text(path.with_suffix(".txt")) for path in sorted(self._spool.refused.glob("*.json"))}

    def close(self, timeout: float = 30.0) -> bool:
        """Flush, then stop the threads. What is left is sent by the spool's next client."""
        worker = self._started()
        anchored = self.flush(timeout)
        self._closed = True
        _clients.discard(self)
        worker.closed.set()
        worker.hurry.set()
        worker.nudge()
        return anchored

    def _accept(self, line: bytes, *, wait: bool) -> _Errand | None:
        worker = self._started()
        errand = _Errand(line) if wait else None
        if errand:
            worker.errands.add(errand)
        try:
            self._spool.append(line)
        except OSError as error:
            _logger.error("cannot spool a record, so it is only in memory until it is sent: %s", error)
            errand = errand or _Errand(line)
        if errand:
            worker.to_send.put(errand)
        worker.nudge()
        return errand

    def _await(self, outcome: futures.Future[_T], timeout: float) -> _T:
        worker = self._started()
        worker.hurry.set()
        try:
            return outcome.result(timeout)
        except futures.TimeoutError:
            self._spool.sync()  # The caller may be about to exit.
            raise TimeoutError(f"not anchored after {timeout} s: {worker.problem or 'no answer yet'}") from None

    def _read_token(self) -> str:
        token = _read_text(self._token_file) if self._token_file else self._token
        if not re.fullmatch("[!-~]+" if self._token_file else "[!-~]*", token):
            raise ValueError(f"{self._token_file or 'token'} does not hold a token: one word of printable ASCII")
        return token

    def _started(self) -> _Worker:
        with self._starting:
            if self._closed:
                raise RuntimeError("this anchord client is closed")
            if self._worker is None:
                self._worker = _Worker(self._spool, _Log(self._url, self._read_token), self._receipts)
            return self._worker


_clients: set[Client] = set()


def _forget_threads() -> None:
    for client in _clients:
        if client._worker:
            os.close(client._worker.lock)  # A copy would keep the spool locked after the parent's death.
        client._worker, client._starting = None, threading.RLock()


def _flush_at_exit() -> None:
    for client in _clients.copy():
        if client._worker and not client.flush(_EXIT_TIMEOUT):
            _logger.warning("exiting with records that are not anchored; they are kept in %s", client._spool.path)


os.register_at_fork(after_in_child=_forget_threads)
atexit.register(_flush_at_exit)


def _base64url(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


class RootSigner:
    """Signs VSTD-3 roots with an Ed25519 key, or with the file that `anchord keygen` wrote."""

    def __init__(self, key: Ed25519PrivateKey | _StrPath, namespace: str = "") -> None:
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        loaded: object = key
        if isinstance(key, (str, os.PathLike)):
            pem = "\n".join(filter(None, map(str.strip, _read_text(key).splitlines())))
            with contextlib.suppress(ValueError, TypeError):
                loaded = serialization.load_pem_private_key(pem.encode(), None)
        if not isinstance(loaded, Ed25519PrivateKey):
            raise ValueError("key must be an Ed25519 private key, or a file with one in unencrypted PKCS #8 PEM")
        self._key, self.namespace = loaded, namespace
        raw = loaded.public_key().public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
        self.public_key = _base64url(raw)

    def sign(self, device_identity_id: str, epoch: int, sequence: int, rolling_root: str) -> dict[str, str | int]:
        """Return the object that Client.anchor takes."""
        root: dict[str, str | int] = {
            "kind": "anchord-vstd3-root/v1",
            "namespace": self.namespace,
            "device_identity_id": device_identity_id,
            "epoch": epoch,
            "sequence": sequence,
            "rolling_root": rolling_root,
            "public_key_b64url": self.public_key,
        }
        message = json.dumps(root, sort_keys=True, separators=(",", ":")).encode()
        return {**root, "signature_b64url": _base64url(self._key.sign(message))}


class _Event(Protocol):
    @property
    def device_identity_id(self) -> str: ...
    @property
    def epoch(self) -> int: ...
    @property
    def sequence(self) -> int: ...
    @property
    def rolling_root(self) -> str: ...


class AnchorMixin:
    """Makes a VSTD-3 anchor provider put each root in the log before it answers.

        class Provider(anchord.AnchorMixin, FileAnchorProvider): ...

    Call anchor_to on the instance first. The anchors are still the provider's own. If the log
    does not answer in time, the provider is not asked, so the call can be repeated.
    """

    _anchord: tuple[Client, RootSigner, float] | None = None
    _anchord_last: tuple[str, int, int, str] | None = None

    def anchor_to(self, client: Client, signer: RootSigner, timeout: float = 30.0) -> None:
        self._anchord, self._anchord_last = (client, signer, timeout), None

    def anchor(self, event: _Event, *, anchored_at: str) -> Any:
        self._anchord_log((event.device_identity_id, event.epoch, event.sequence, event.rolling_root))
        return super().anchor(event, anchored_at=anchored_at)  # type: ignore[misc]

    def anchor_content(
        self, content_id: str, content_digest: str, *, epoch: int, sequence: int, anchored_at: str
    ) -> Any:
        self._anchord_log((content_id, epoch, sequence, content_digest))
        return super().anchor_content(  # type: ignore[misc]
            content_id, content_digest, epoch=epoch, sequence=sequence, anchored_at=anchored_at
        )

    def _anchord_log(self, root: tuple[str, int, int, str]) -> None:
        if self._anchord is None:
            raise RuntimeError("call anchor_to(client, signer) before this provider is used")
        if root != self._anchord_last:  # The stock providers' anchor calls anchor_content.
            client, signer, timeout = self._anchord
            client.anchor_and_wait(signer.sign(*root), timeout)
            self._anchord_last = root
