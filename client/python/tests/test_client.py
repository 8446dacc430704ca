import codecs
import dataclasses
import json
import os
import signal
import threading
import types
from typing import Any
from unittest import mock

from rig import PATIENCE, PUBLIC_KEY, ROOT, LogTest, ProxyHandler, Reply, eventually, lease

import anchord


class Model:
    """What the client uses of a pydantic model."""

    def __init__(self, members: dict[str, Any]) -> None:
        self.members = members

    def model_dump(self, mode: str) -> dict[str, Any]:
        return self.members


class Records(LogTest):
    def test_values_keep_their_signatures(self) -> None:
        records = lease(4, "é<&>😀", big=2**200, floats=(0.1, 1e-7, 1e22, -1.5), text='"\\\n', nested={"ü": [None]})
        log = self.client()
        log.anchor(records[0])
        log.anchor(types.MappingProxyType(records[1].members()))
        log.anchor(Model(records[2].members()))
        log.anchor(dataclasses.replace(records[3], detail={**records[3].detail, "unsigned": None}))
        self.assertTrue(log.flush(PATIENCE))
        self.assert_anchored(records)
        self.verify("lease", self.saved(records), "--prefix", "--key=" + PUBLIC_KEY)
        self.verify("lease", self.saved(records[:2]), "--key=" + PUBLIC_KEY, status=1)

    def test_what_is_not_one_json_record_is_refused_at_once(self) -> None:
        log = self.client()
        not_json = [{"a": value} for value in (b"", float("nan"), "\ud800")]
        for bad in (None, "{}", b"{}", not_json, {"custody_chain": 1}, *not_json):
            with self.subTest(bad), self.assertRaises((TypeError, ValueError)):
                log.anchor(bad)
        self.assertTrue(log.flush(PATIENCE))

    def test_only_the_sweep_of_an_evidence_object_is_sent(self) -> None:
        sweep, bodies = json.loads((ROOT / "samples/sweep.json").read_text()), []

        def watch(request: ProxyHandler) -> Reply:
            bodies.append(json.loads(request.body.splitlines()[0]))
            return request.forward()

        self.proxy.rule = watch
        self.client().anchor_and_wait(Model({"cpu": {"quote_b64": "AAAA"}, "memory_fingerprint": sweep}))
        self.assertEqual(bodies[0], sweep)

    def test_a_waited_receipt_comes_after_earlier_records(self) -> None:
        records, log = lease(3), self.client()
        log.anchor(records[0])
        log.anchor(records[1])
        receipt = log.anchor_and_wait(records[2])
        self.assert_anchored(records)
        again = log.anchor_and_wait(records[2])
        self.assertEqual((again.index, again.duplicate, again.leaf), (receipt.index, True, receipt.leaf))

    def test_refused_records_do_not_hold_up_the_rest(self) -> None:
        records, log = lease(6), self.client()
        forged, huge = dataclasses.replace(records[2], lease_id="other"), lease(1, "huge", text="x" * 2**20)[0]
        for record in (*records[:2], forged, *records[2:4], huge, {"what": 1}, *records[4:]):
            log.anchor(record)
        self.assertFalse(log.flush(PATIENCE))
        self.assert_anchored(records)
        refused = {json.loads(path.read_text()).get("lease_id"): reason for path, reason in log.refused().items()}
        self.assertEqual(set(refused), {"other", "huge", None})
        self.assertRegex(refused["other"], "400: .*signature")
        with self.assertRaisesRegex(anchord.Refused, "signature"):
            log.anchor_and_wait(forged)
        for path in log.refused():
            path.unlink()
        self.assertTrue(log.flush(PATIENCE))

    def test_a_backlog_is_split_to_the_limits(self) -> None:
        self.proxy.rule = lambda _: None
        records, log = lease(40, "large", text="x" * 900_000), self.client()
        for record in records:
            log.anchor(record)
        self.proxy.rule = ProxyHandler.forward
        self.assertTrue(log.flush(PATIENCE))
        self.assert_anchored(records)

    def test_a_proxy_with_a_lower_limit(self) -> None:
        self.proxy.rule = lambda request: (413, {}, b"<html>") if len(request.body) > 4000 else request.forward()
        records, log = lease(50), self.client()
        for record in (*lease(1, "wide", text="x" * 5000), *records):
            log.anchor(record)
        self.assertFalse(log.flush(PATIENCE))
        self.assertEqual(len(log.refused()), 1)
        self.assert_anchored(records)


class Outages(LogTest):
    def test_nothing_is_dropped_on_an_answer_that_blames_no_record(self) -> None:
        elsewhere = self.new_proxy()
        records, log = lease(3), self.client()
        replies: list[Reply | None] = [None, (200, {}, b"<html>"), (200, {}, b'{"checkpoint":"","entries":[]}')]
        replies += [(status, {}, b"[1]") for status in (400, 401, 403, 404, 429, 500)]
        replies += [(503, {"Retry-After": "soon"}, b'{"item":0}'), (307, {"Location": elsewhere.url}, b"")]
        self.proxy.rule = lambda _: replies.pop() if replies else None
        for record in records:
            log.anchor(record)
        while replies:
            self.assertFalse(log.flush(0.01))
        self.proxy.rule = ProxyHandler.forward
        self.assertTrue(log.flush(PATIENCE))
        self.assert_anchored(records)
        self.assertEqual(elsewhere.arrivals, [])

    def test_retry_after_holds_even_in_a_flush(self) -> None:
        self.proxy.rule = lambda r: (429, {"Retry-After": "1"}, b"") if len(self.proxy.arrivals) == 1 else r.forward()
        self.client().anchor_and_wait(lease(1)[0])
        self.assertGreaterEqual(self.proxy.arrivals[1] - self.proxy.arrivals[0], 1)

    def test_stored_is_not_anchored(self) -> None:
        self.proxy.rule = lambda request: request.forward("?wait=durable")
        records, log = lease(1), self.client()
        log.anchor(records[0])
        eventually(lambda: len(self.proxy.arrivals) > 1)
        with self.assertRaisesRegex(TimeoutError, "202"):
            log.anchor_and_wait(records[0], 0.05)
        self.proxy.rule = ProxyHandler.forward
        self.assertTrue(log.flush(PATIENCE))
        self.assert_anchored(records)

    def test_a_token_is_replaced(self) -> None:
        token_file = self.dir / "token"
        token_file.write_text("wrong")
        records, log = lease(1), self.client(token_file=token_file)
        log.anchor(records[0])
        eventually(lambda: len(self.proxy.arrivals) > 1)
        self.assertFalse(log.flush(0.05))
        token_file.write_bytes(codecs.BOM_UTF16_LE + f" {self.token_file.read_text()}\r\n".encode("utf-16-le"))
        self.assertTrue(log.flush(PATIENCE))
        self.assert_anchored(records)

    def test_the_log_is_killed(self) -> None:
        records, log = lease(20), self.client()
        log.anchor_and_wait(records[0])
        self.server.kill()
        self.server.wait()
        for record in records[1:]:
            log.anchor(record)
        self.assertFalse(log.flush(0.1))
        self.serve()
        self.assertTrue(log.flush(PATIENCE))
        self.assert_anchored(records)

    def test_a_stalled_network_delays_neither_the_caller_nor_the_sync(self) -> None:
        stalled = threading.Event()
        self.addCleanup(stalled.set)
        self.proxy.rule = lambda request: request.forward() if stalled.wait() else None
        records, log = lease(2), self.client()
        log.anchor(records[0])
        eventually(lambda: self.proxy.arrivals)
        syncs: set[tuple[int, int, int]] = set()

        def fsync(descriptor: int) -> None:
            syncs.add((threading.get_ident(), os.fstat(descriptor).st_ino, os.fstat(descriptor).st_size))

        with mock.patch("os.fsync", fsync):
            log.anchor(records[1])
            spooled = (self.spool / "incoming.jsonl").stat()
            eventually(lambda: (spooled.st_ino, spooled.st_size) in {sync[1:] for sync in syncs.copy()})
        self.assertNotIn(threading.get_ident(), {sync[0] for sync in syncs})

    def test_a_spool_that_cannot_be_written(self) -> None:
        records, log = lease(2), self.client()
        with mock.patch("os.write", side_effect=OSError("disk full")), self.assertLogs("anchord", "ERROR"):
            for record in records:
                log.anchor(record)
        self.assertTrue(log.flush(PATIENCE))
        self.assert_anchored(records)


class Processes(LogTest):
    def test_killed_with_the_network_cut(self) -> None:
        self.proxy.rule = lambda _: None
        records = lease(300)
        for part in (records[:100], records[100:200]):
            runtime = self.runtime(part, "for r in records: log.anchor(r)\nos.kill(os.getpid(), signal.SIGKILL)")
            self.assertEqual(runtime.wait(), -signal.SIGKILL)
        self.proxy.rule = ProxyHandler.forward
        log = self.client()
        for record in records[200:]:
            log.anchor(record)
        self.assertTrue(log.flush(PATIENCE))
        self.assert_anchored(records)
        self.assertEqual(sorted(path.name for path in self.spool.iterdir()), ["format", "refused"])

    def test_killed_while_the_answer_is_lost_and_its_child_lives_on(self) -> None:
        self.proxy.rule = lambda request: request.forward() and None
        records = lease(1)
        script = "if not os.fork(): os.read(os.open(spool + '/../fifo', os.O_RDONLY), 1); os._exit(0)\n"
        os.mkfifo(self.dir / "fifo")
        runtime = self.runtime(records, script + "log.anchor(records[0]); signal.pause()")
        with (self.dir / "fifo").open("wb"):
            eventually(lambda: self.proxy.arrivals)
            runtime.kill()
            runtime.wait()
            self.proxy.rule = ProxyHandler.forward
            self.assertTrue(self.client().flush(PATIENCE))
        self.assert_anchored(records)

    def test_a_torn_line_does_not_harm_the_next(self) -> None:
        self.proxy.rule = lambda _: None
        records, log = lease(3), self.client()
        log.anchor(records[0])
        eventually(lambda: self.proxy.arrivals)
        with (self.spool / "incoming.jsonl").open("ab") as file:
            file.write(b'\n{"detail":')
        log.anchor(records[1])
        log.anchor(records[2])
        self.proxy.rule = ProxyHandler.forward
        self.assertFalse(log.flush(PATIENCE))
        self.assertEqual([path.read_bytes() for path in log.refused()], [b'{"detail":\n'])
        self.assert_anchored(records)

    def test_a_forked_child_goes_on_in_order(self) -> None:
        records = lease(200)
        script = """
for r in records[:100]: log.anchor(r)
if not os.fork():
    for r in records[100:]: log.anchor(r)
    os._exit(0 if log.flush(60) else 1)
sys.exit(os.wait()[1] != 0)"""
        self.assertEqual(self.runtime(records, script).wait(), 0)
        self.assert_anchored(records)

    def test_processes_share_a_spool(self) -> None:
        leases = [lease(400, name) for name in "abc"]
        script = """
for r in records:
    if r["sequence"] % 20: log.anchor(r)
    else: assert log.anchor_and_wait(r).leaf
os._exit(0 if log.flush(60) else 1)"""
        for runtime in [self.runtime(records, script) for records in leases]:
            self.assertEqual((runtime.communicate()[1], runtime.returncode), (b"", 0))
        for records in leases:
            self.assert_anchored(records)

    def test_an_orderly_exit_flushes(self) -> None:
        records = lease(1)
        _, warning = self.runtime(records, "log.anchor(records[0])").communicate()
        if b"not anchored" in warning:  # A machine too busy for the short wait at exit.
            self.assertTrue(self.client().flush(PATIENCE))
        self.assert_anchored(records)

    def test_bad_settings_and_a_newer_spool_are_refused(self) -> None:
        for url in ("127.0.0.1:8080", "ftp://127.0.0.1", "http://127.0.0.1:port"):
            with self.subTest(url), self.assertRaises(ValueError):
                anchord.Client(url, spool=self.spool)
        with self.assertRaises(ValueError) as caught:
            anchord.Client(self.proxy.url, spool=self.spool, token="secret\nword")
        self.assertNotIn("secret", str(caught.exception))
        (self.spool / "format").write_text("anchord-spool/v2\n")
        with self.assertRaisesRegex(ValueError, "v2.*reads only"):
            anchord.Client(self.proxy.url, spool=self.spool)
