package main

import (
	"crypto/ecdsa"
	"crypto/sha512"
	"crypto/x509"
	"time"

	"github.com/google/go-sev-guest/abi"
	"github.com/google/go-sev-guest/proto/sevsnp"
	sevverify "github.com/google/go-sev-guest/verify"
	"github.com/google/go-sev-guest/verify/testdata"

	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/verdict"
)

func init() { register(scenario{"snp", "SEV-SNP reports", 65, snpReports}) }

// snpReports checks the real Milan report that go-sev-guest ships, under AMD's roots and offline.
func snpReports(b *bench) {
	at := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC) // Within the life of its certificate.
	report := testdata.AttestationBytes[:snp.ReportSize]
	evidence := snp.Evidence{Data: report, Endorsements: []snp.File{{Name: "VCEK", Data: testdata.VcekBytes}}}
	verifier := must(snp.NewVerifier(snp.Config{Roots: []snp.File{snp.AMDRoots()}, Policy: must(snp.ParsePolicy([]byte("allow_debug: true")))}))
	key, signature := must(x509.ParseCertificate(testdata.VcekBytes)).PublicKey.(*ecdsa.PublicKey), must(abi.ReportToSignatureDER(report))
	calls := b.size(300, 3)
	b.eachRound(func() {
		ours := typical(calls, func() {
			out, _, err := verifier.Verify(evidence, snp.Expected{At: at})
			if check(err); out.Verdict() != verdict.Pass {
				failf("the report's verdict is %v", out.Verdict())
			}
		})
		bare := typical(calls, func() {
			if digest := sha512.Sum384(abi.SignedComponent(report)); !ecdsa.VerifyASN1(key, digest[:], signature) {
				failf("the report's signature does not verify")
			}
		})
		b.record("anchord: a report whose chain is cached", seconds, ours)
		b.record("Its P-384 check alone", seconds, bare)
		b.record("anchord against that check", times, ours/bare, under(1.15))
		b.record("go-sev-guest's `verify.SnpAttestation`", seconds, typical(calls, func() {
			attestation := &sevsnp.Attestation{Report: must(abi.ReportToProto(report)), CertificateChain: &sevsnp.CertificateChain{VcekCert: testdata.VcekBytes}}
			check(sevverify.SnpAttestation(attestation, &sevverify.Options{DisableCertFetching: true, Now: at}))
		}))
	})
}
