package snp_test

import (
	"crypto/ecdsa"
	"crypto/sha512"
	"crypto/x509"
	"errors"
	"testing"

	"github.com/google/go-sev-guest/abi"
	"github.com/google/go-sev-guest/proto/sevsnp"
	sevverify "github.com/google/go-sev-guest/verify"
	"github.com/google/go-sev-guest/verify/testdata"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/verdict"
)

type refusingGetter struct{}

func (refusingGetter) Get(url string) ([]byte, error) { return nil, errors.New("refused: " + url) }

// peerVerify asks go-sev-guest, under its built-in roots.
func peerVerify(report, vcek []byte) (*sevsnp.Report, error) {
	parsed, err := abi.ReportToProto(report)
	if err != nil {
		return nil, err
	}
	attestation := &sevsnp.Attestation{Report: parsed, CertificateChain: &sevsnp.CertificateChain{VcekCert: vcek}}
	return parsed, sevverify.SnpAttestation(attestation, &sevverify.Options{DisableCertFetching: true, Getter: refusingGetter{}, Now: now})
}

// peerCapture is the real Milan debug guest that go-sev-guest ships.
func peerCapture() (*snp.Verifier, []byte) {
	config := snp.Config{Roots: []snp.File{snp.AMDRoots()}, Policy: must.Get(snp.ParsePolicy([]byte("allow_debug: true")))}
	return must.Get(snp.NewVerifier(config)), testdata.AttestationBytes[:snp.ReportSize]
}

func TestPeerAgreesOnAChangedCapture(t *testing.T) {
	verifier, report := peerCapture()
	for offset := -1; offset < 0x2D0; offset += 13 {
		changed := append([]byte(nil), report...)
		if offset >= 0 {
			changed[offset] ^= 1
		}
		_, ours, _ := verifier.Verify(evidence(changed, testdata.VcekBytes), snp.Expected{At: now})
		_, err := peerVerify(changed, testdata.VcekBytes)
		if (ours != nil) != (offset < 0) || (err == nil) != (offset < 0) {
			t.Errorf("offset %d: authentic to us: %t; to go-sev-guest: %v", offset, ours != nil, err)
		}
	}
}

func TestPeerReadsTheSameFields(t *testing.T) {
	verifier, _ := peerCapture()
	// It has no built-in ASVK, and knows neither Turin's extensions nor Siena's model.
	refused := map[string]bool{"turin-v5": true, "genoa-a0-v5": true, "milan-v3-vlek": true}
	for name, c := range captures(t) {
		e, expected := c.inputs()
		ours := expect(t, "PASS", verifier, e, expected)
		if ours.Envelope == snp.KindCMCPAzure {
			continue
		} else if ours.Azure {
			e.Data = e.Data[32:][:snp.ReportSize]
		}
		theirs, err := peerVerify(e.Data, ours.Chain[0])
		if err != nil && !refused[name] {
			t.Errorf("%s: go-sev-guest refuses it: %v", name, err)
		}
		if theirs.Version != ours.Version || theirs.Vmpl != ours.VMPL || theirs.Policy != ours.GuestPolicy ||
			theirs.PlatformInfo != ours.PlatformInfo || [64]byte(theirs.ReportData) != ours.ReportData || [64]byte(theirs.ChipId) != ours.ChipID ||
			[48]byte(theirs.Measurement) != ours.Measurement || [32]byte(theirs.HostData) != ours.HostData || uint8(theirs.LaunchTcb>>56) != ours.LaunchTCB.Microcode {
			t.Errorf("%s: we read %+v\ngo-sev-guest reads %v", name, ours, theirs)
		}
	}
}

// BenchmarkReport sets a further report from a known chip beside the one signature
// check that it needs, and beside go-sev-guest on the same capture.
func BenchmarkReport(b *testing.B) {
	verifier, report := peerCapture()
	verify := func(b *testing.B, verifier *snp.Verifier) {
		out, _, err := verifier.Verify(evidence(report, testdata.VcekBytes), snp.Expected{At: now})
		if err != nil || out.Verdict() != verdict.Pass {
			b.Fatal(err, out)
		}
	}
	b.Run("cached", func(b *testing.B) {
		verify(b, verifier)
		for b.Loop() {
			verify(b, verifier)
		}
	})
	b.Run("p384", func(b *testing.B) {
		key := must.Get(x509.ParseCertificate(testdata.VcekBytes)).PublicKey.(*ecdsa.PublicKey)
		signature := must.Get(abi.ReportToSignatureDER(report))
		for b.Loop() {
			if digest := sha512.Sum384(abi.SignedComponent(report)); !ecdsa.VerifyASN1(key, digest[:], signature) {
				b.Fatal("the signature does not verify")
			}
		}
	})
	b.Run("go-sev-guest", func(b *testing.B) {
		for b.Loop() {
			must.Get(peerVerify(report, testdata.VcekBytes))
		}
	})
	b.Run("new-verifier", func(b *testing.B) {
		for b.Loop() {
			fresh, _ := peerCapture()
			verify(b, fresh)
		}
	})
}
