import json
import types
from typing import Any

from rig import PATIENCE, ROOT, LogTest, ProxyHandler

import anchord

SAMPLES = ROOT / "samples/vstd"


class OwnProvider:
    """Has the shape of VSTD's providers, whose anchor goes through anchor_content."""

    def __init__(self) -> None:
        self.answers: list[tuple[str, str, int, int, str]] = []

    def anchor(self, event: Any, *, anchored_at: str) -> Any:
        position = {"epoch": event.epoch, "sequence": event.sequence}
        return self.anchor_content(event.device_identity_id, event.rolling_root, **position, anchored_at=anchored_at)

    def anchor_content(
        self, content_id: str, content_digest: str, *, epoch: int, sequence: int, anchored_at: str
    ) -> Any:
        self.answers.append((content_id, content_digest, epoch, sequence, anchored_at))
        return self.answers[-1]


class Provider(anchord.AnchorMixin, OwnProvider):
    pass


class Roots(LogTest):
    def setUp(self) -> None:
        super().setUp()
        self.key = self.dir / "root.key"
        self.public_key = self.command("anchord", "keygen", "--out", self.key).strip()
        record = json.loads((SAMPLES / "record.json").read_text())
        self.events = [types.SimpleNamespace(**event) for event in record["events"]]

    def test_the_verifier_finds_what_a_provider_anchored(self) -> None:
        provider = Provider()
        provider.anchor_to(self.client(), anchord.RootSigner(self.key, "flötte 😀"))
        for event in self.events:
            self.assertIs(provider.anchor(event, anchored_at="now"), provider.answers[-1])
        flags = "--key=" + self.public_key, "--namespace", "flötte 😀", "--max-delay", "off"
        self.verify("vstd", SAMPLES / "record.json", "--hmac-keys", SAMPLES / "hmac-keys.json", *flags)
        self.verify("vstd", SAMPLES / "record-cut.json", "--hmac-keys", SAMPLES / "hmac-keys.json", *flags, status=1)
        self.verify("inclusion", SAMPLES / "record.json", "--receipts", self.receipts, "--namespace", "flötte 😀")

    def test_roots_are_signed_as_the_command_signs_them(self) -> None:
        self.command("anchord", "submit", SAMPLES / "record.json", "--data", self.data, "--key", self.key)
        self.key.write_text(self.key.read_text().replace("\n", "\r\n  "), encoding="utf-16")
        signer, last = anchord.RootSigner(self.key), self.events[-1]
        self.assertEqual(signer.public_key, self.public_key)
        root = signer.sign(last.device_identity_id, last.epoch, last.sequence, last.rolling_root)
        self.assertTrue(self.client().anchor_and_wait(root).duplicate)
        with self.assertRaisesRegex(ValueError, "PKCS #8"):
            anchord.RootSigner(self.token_file)

    def test_the_provider_does_not_answer_before_the_log(self) -> None:
        provider, log, signer = Provider(), self.client(), anchord.RootSigner(self.key)
        with self.assertRaisesRegex(RuntimeError, "anchor_to"):
            provider.anchor(self.events[0], anchored_at="now")
        self.proxy.rule = lambda _: None
        provider.anchor_to(log, signer, timeout=0.05)
        with self.assertRaises(TimeoutError):
            provider.anchor(self.events[0], anchored_at="now")
        self.proxy.rule = ProxyHandler.forward
        provider.anchor_to(log, signer, PATIENCE)
        with self.assertRaisesRegex(anchord.Refused, "rolling_root"):
            provider.anchor_content("precommitment:a", "not a digest", epoch=0, sequence=0, anchored_at="now")
        self.assertEqual(provider.answers, [])
        provider.anchor(self.events[0], anchored_at="later")
        self.assertEqual(len(provider.answers), 1)
