package verify_test

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/vstd/emulator"
)

func expectVSTD(t *testing.T, device *emulator.Device, receipt *vstd.Receipt, options verify.VSTDOptions, want verdict.Verdict, headline string) {
	t.Helper()
	trust := new(verify.Trust)
	trust.HMACKeys.Keys = emulator.Keys(device)
	report, err := verify.VSTD(t.Context(), trust, emulator.File(*receipt), options)
	if err != nil || report.Verdict() != want || !strings.Contains(report.Headline(), headline) {
		t.Errorf("want %s with %q, got %v\n%v", want, headline, err, report)
	}
}

func TestVSTDLedger(t *testing.T) {
	device := emulator.Fleet("test", 1, samples.Start)[0]
	options := verify.VSTDOptions{Spent: filepath.Join(t.TempDir(), "spent")}
	present := func(id string, want verdict.Verdict, headline string) {
		t.Helper()
		expectVSTD(t, device, emulator.Receipt(id, device), options, want, headline)
	}
	present("first", verdict.Pass, "")
	present("renamed", verdict.Fail, "every verified attestation was accepted before")
	device.Attest([]byte("second nonce"))
	present("first", verdict.Fail, `the id "first" was accepted before`)
	present("second", verdict.Pass, "")
	device.Attest([]byte("third nonce"))
	options.Nonces = []string{hex.EncodeToString([]byte("second nonce"))}
	present("third", verdict.Fail, "an answer to the nonce")
}

func TestVSTDClaimWeighsOnlyWhatBearsOnIt(t *testing.T) {
	device := emulator.Fleet("test", 1, samples.Start)[0]
	device.FirmwareVersion = "0.9.0"
	device.Attest([]byte("second nonce"))
	receipt := emulator.Receipt("r", device)
	identity := verify.VSTDOptions{Claim: "claim:gpu-0:device_identity"}

	expectVSTD(t, device, receipt, verify.VSTDOptions{}, verdict.Unknown, "changed to version")
	expectVSTD(t, device, receipt, verify.VSTDOptions{Claim: "claim:gpu-0:firmware_integrity"}, verdict.Unknown, "changed to version")
	expectVSTD(t, device, receipt, identity, verdict.Pass, "proves DEVICE_IDENTITY")
	receipt.Records[0].Events[2].Signature, receipt.Claims = nil, receipt.Claims[:3]
	receipt.CanonicalDigest = receipt.Digest().String()
	expectVSTD(t, device, receipt, identity, verdict.Pass, "proves DEVICE_IDENTITY")
	expectVSTD(t, device, receipt, verify.VSTDOptions{Claim: "claim:gpu-0:execution_accounting"}, verdict.Unknown, "is not signed")
	receipt.ID = "edited"
	expectVSTD(t, device, receipt, identity, verdict.Fail, "was edited")
}

func TestVSTDNonceSpeaksForOneDevice(t *testing.T) {
	device, other := emulator.New("test", "a", samples.Start), emulator.New("test", "b", samples.Start)
	device.Attest([]byte("my nonce"))
	receipt := emulator.Receipt("r", device, other)
	receipt.Records = receipt.Records[:1]
	receipt.CanonicalDigest = receipt.Digest().String()
	expectVSTD(t, device, receipt, verify.VSTDOptions{Nonces: []string{"bXkgbm9uY2U="}}, verdict.Pass, "1 device answered no nonce of yours")
}

func TestVSTDTrustFile(t *testing.T) {
	key := strings.Repeat("ab", 32)
	for text, want := range map[string]string{
		"root_keys: " + key: "",
		"root_keys: [" + key + ", {key: " + key + ", devices: [a, 'b*']}]": "",
		"root_keys: [{key: " + key + ", device: [a]}]":                     "exactly a key and a list of devices",
		"root_keys: [{key: " + key + ", devices: []}]":                     "exactly a key and a list of devices",
		"root_keys: [{key: " + key + ", devices: }]":                       "exactly a key and a list of devices",
		"root_keys: [{key: x, devices: [a]}]":                              "not an Ed25519 public key",
		"hmac_keys: {k: {hex: 0012, owner: a}}":                            "",
		"hmac_keys: {k: {hex: 0012, owner: }}":                             `needs exactly "hex" and "owner"`,
		"hmac_keys: {k: {hex: secret, owner: a}}":                          "not bytes in hex",
		"hmac_keys: {k: {hex: 00, owner: a}, k: {hex: 01, owner: a}}":      "twice",
		"hmac_keys: missing.json":                                          "missing.json",
		"firmware: {gsp: {digests: [" + strings.ToUpper(key) + "]}}":       "",
		"firmware: {gsp: {digests: [abc]}}":                                "not 64 hex digits",
		"firmware: {gsp: {digest: []}}":                                    "digest not found",
		"firmware: {gsp: }":                                                "neither digests nor withdrawn",
	} {
		path := filepath.Join(t.TempDir(), "trust.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		trust, err := verify.LoadTrust(path)
		if err == nil {
			_, err = verify.VSTD(t.Context(), trust, nil, verify.VSTDOptions{})
		}
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
