"""Times the Python client for python.go: a few records one at a time, and then the rest at full speed."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import anchord


def timed(call: Callable[[object], object], record: object) -> float:
    began = time.perf_counter()
    call(record)
    return time.perf_counter() - began


def main(url: str, token_file: str, spool: str, path: str) -> None:
    records = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
    log = anchord.Client(url, spool=spool, token_file=token_file, receipts=Path(spool, "receipts.jsonl"))
    waited = min(len(records) // 4, 300)
    waits = [timed(log.anchor_and_wait, record) for record in records[:waited]]
    began = time.perf_counter()
    calls = [timed(log.anchor, record) for record in records[waited:]]
    if not log.close(300):
        sys.exit(f"not everything was anchored: {log.refused()}")
    json.dump({"calls": calls, "waits": waits, "rate": len(calls) / (time.perf_counter() - began)}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
