package snp_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-sev-guest/abi"
	"golang.org/x/text/encoding/unicode"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/snp/snptest"
)

func TestNoChangedByteIsAuthentic(t *testing.T) {
	verifier, report := trusting(""), chip().Report(snptest.Guest{})
	expect(t, "PASS", verifier, evidence(report, chip().Chain), snp.Expected{})
	random := rand.New(rand.NewPCG(1, 2))
	for offset := 0; offset < len(report); offset += 1 + random.IntN(7) {
		changed := bytes.Clone(report)
		changed[offset] ^= 1 << random.IntN(8)
		out, a, _ := verifier.Verify(evidence(changed, chip().Chain), snp.Expected{At: now})
		if a != nil || outcome(out) == "PASS" || len(out.Facts) > 0 {
			t.Fatalf("offset %#x:\n%s", offset, out)
		}
	}
}

func TestAKeyCannotClaimMoreThanItsCertificate(t *testing.T) {
	for name, offset := range map[string]int{"bootloader": 0x180, "tee": 0x181, "snp": 0x186, "microcode": 0x187, "chip": 0x1DF, "signer": 0x48} {
		t.Run(name, func(t *testing.T) {
			report := chip().Report(snptest.Guest{})
			report[offset] ^= 4
			chip().Sign(report)
			if expect(t, "FAIL certificate binding", trusting(""), evidence(report, chip().Chain), snp.Expected{}) != nil {
				t.Error("its fields were returned")
			}
		})
	}
}

func TestTurinAndForeignRoots(t *testing.T) {
	turin, tcb := snptest.New("Turin"), snp.TCB{FMC: 1, Bootloader: 2, TEE: 3, SNP: 4, Microcode: 5}
	for _, signer := range []snp.Signer{snp.VCEK, snp.VLEK} {
		c := turin.NewChip(signer, tcb)
		e := evidence(c.Report(snptest.Guest{}), c.Chain, turin.Root)
		a := expect(t, "PASS", must.Get(snp.NewVerifier(snp.Config{Roots: files(milan().Root, turin.Root)})), e, snp.Expected{})
		if a.Product != "Turin" || a.Signer != signer || a.TCB != tcb || a.LaunchTCB != tcb {
			t.Errorf("%+v", a)
		}
		expect(t, "FAIL chain", trusting("", turin.Root), e, snp.Expected{})
		expect(t, "FAIL chain", must.Get(snp.NewVerifier(snp.Config{Roots: []snp.File{snp.AMDRoots()}})), e, snp.Expected{})
		expect(t, "UNKNOWN root", must.Get(snp.NewVerifier(snp.Config{Roots: files(c.Chain)})), e, snp.Expected{})
	}
	// Another root's CRL lists the same serial number, and says nothing of ours.
	e := evidence(chip().Report(snptest.Guest{}), chip().Chain, turin.CRL(snptest.NotAfter, snp.VCEK))
	expect(t, "UNKNOWN revocation", trusting("require_crl: true"), e, snp.Expected{})
}

func TestTheCacheKeepsNoDateOrRevocation(t *testing.T) {
	verifier, report := trusting("require_crl: true"), chip().Report(snptest.Guest{})
	tomorrow := now.Add(24 * time.Hour)
	clean, revoking, stale := milan().CRL(tomorrow, snp.VLEK), milan().CRL(tomorrow, snp.VCEK), milan().CRL(now, snp.VCEK)
	steps := []struct {
		want string
		at   time.Time
		crls [][]byte
	}{
		{"PASS", now, [][]byte{clean}},
		{"UNKNOWN revocation", now, nil},
		{"UNKNOWN revocation", tomorrow, [][]byte{clean}},
		{"FAIL revocation", now, [][]byte{clean, revoking}},
		{"FAIL revocation", now, [][]byte{stale, clean}},
		{"FAIL validity", snptest.NotAfter.Add(time.Second), [][]byte{clean}},
		{"FAIL validity", snptest.NotBefore.Add(-time.Second), [][]byte{clean}},
	}
	var group sync.WaitGroup
	for seed := range uint64(4) {
		group.Go(func() {
			for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(2 * len(steps)) {
				step := steps[i/2]
				expect(t, step.want, verifier, evidence(report, append([][]byte{chip().Chain}, step.crls...)...), snp.Expected{At: step.at})
			}
		})
	}
	group.Wait()
}

func TestCallersCannotChangeWhatIsCached(t *testing.T) {
	verifier, report := trusting(""), chip().Report(snptest.Guest{})
	der := slices.Concat(chainDER()...)
	a := expect(t, "PASS", verifier, evidence(report, der), snp.Expected{})
	clear(der)
	clear(a.Chain[0])
	if a = expect(t, "PASS", verifier, evidence(report, slices.Concat(chainDER()...)), snp.Expected{}); !bytes.Equal(a.Chain[0], chainDER()[0]) {
		t.Error("the cached leaf changed")
	}
}

func TestTheRightLeafIsChosen(t *testing.T) {
	other, report := milan().NewChip(snp.VCEK, level), chip().Report(snptest.Guest{})
	expect(t, "PASS", trusting("", other.Chain, chip().Chain), evidence(report), snp.Expected{})
	expect(t, "PASS", trusting(""), evidence(report, other.Chain, chip().Chain), snp.Expected{})
	expect(t, "UNKNOWN evidence", trusting("", other.Chain), evidence(report), snp.Expected{})
	expect(t, "FAIL signature", trusting(""), evidence(report, other.Chain), snp.Expected{})

	first, second := milan().NewChip(snp.VLEK, level), milan().NewChip(snp.VLEK, level)
	expect(t, "PASS", trusting("", first.Chain, second.Chain), evidence(second.Report(snptest.Guest{})), snp.Expected{})
}

func chainDER() (ders [][]byte) {
	for block, rest := pem.Decode(chip().Chain); block != nil; block, rest = pem.Decode(rest) {
		ders = append(ders, block.Bytes)
	}
	return ders
}

// table has an entry of unknown kind, then the leaf and the intermediate.
func table() []byte {
	var entries, bodies []byte
	for i, guid := range []string{abi.ExtraPlatformInfoGUID, abi.VcekGUID, abi.AskGUID} {
		body := append([][]byte{[]byte("not a certificate")}, chainDER()...)[i]
		entries = append(entries, must.Get(hex.DecodeString(strings.ReplaceAll(guid, "-", "")))...)
		entries = must.Get(binary.Append(entries, binary.LittleEndian, []uint32{uint32(4*24 + len(bodies)), uint32(len(body))}))
		bodies = append(bodies, body...)
	}
	return slices.Concat(entries, make([]byte, 24), bodies, make([]byte, 100))
}

func utf16(text []byte) []byte {
	return must.Get(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	report, quote := chip().Report(snptest.Guest{}), chip().WCMQuote(snptest.Guest{}, make([]byte, 32), nil)
	crl := milan().CRL(snptest.NotAfter)
	for i, c := range []struct {
		kind snp.Kind
		data []byte
	}{
		{snp.KindReport, report},
		{snp.KindReport, fmt.Appendf(nil, "% X\r\n", report)},
		{snp.KindReport, utf16([]byte(base64.StdEncoding.EncodeToString(report) + "\r\n"))},
		{snp.KindExtended, slices.Concat(report, table())},
		{snp.KindWCM, utf16(quote)},
		{snp.KindWCM, fmt.Appendf(nil, "\xef\xbb\xbf\n {\"cpu\": %s, \"gpu\": null}", quote)},
		{snp.KindCertificates, utf16(bytes.ReplaceAll(chip().Chain, []byte("\n"), []byte("\r\n  ")))},
		{snp.KindCertificates, append(slices.Concat(chainDER()...), '\n')},
		{snp.KindCertificateTable, table()},
		{snp.KindCRL, crl},
		{snp.KindCRL, pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: crl})},
		{snp.KindOther, []byte(`{"event": "lease_started"}`)},
		{snp.KindOther, []byte("snp:\n  roots: amd\n")},
	} {
		if got := snp.Recognise(c.data); got != c.kind {
			t.Errorf("file %d is taken for %s, not %s", i, got, c.kind)
		}
		switch {
		case c.kind == snp.KindExtended:
			expect(t, "PASS", trusting(""), evidence(c.data), snp.Expected{})
		case c.kind.IsEvidence():
			expect(t, "PASS", trusting(""), evidence(c.data, chip().Chain), snp.Expected{})
		case c.kind == snp.KindCRL:
			expect(t, "PASS", trusting("require_crl: true"), evidence(report, chip().Chain, c.data), snp.Expected{})
		case c.kind.IsEndorsement():
			expect(t, "PASS", trusting(""), evidence(report, c.data), snp.Expected{})
		default:
			expect(t, "UNKNOWN format", trusting(""), evidence(c.data), snp.Expected{})
		}
	}
}

func TestDamageAndLimits(t *testing.T) {
	report, wrapping := chip().Report(snptest.Guest{}), table()
	binary.LittleEndian.PutUint32(wrapping[24+16:], 0xFFFFFFF0)
	for _, e := range []snp.Evidence{
		evidence(report[:1000], chip().Chain),
		evidence(append(bytes.Clone(report), 0), chip().Chain),
		evidence(slices.Concat(report, wrapping)),
		evidence(report, table()[:500]),
		evidence(report, chainDER()[0][:500]),
		evidence([]byte(`{"cpu": {`)),
	} {
		expect(t, "FAIL format", trusting(""), e, snp.Expected{})
	}
	expect(t, "UNKNOWN evidence", trusting(""), evidence(report, nil), snp.Expected{})
	expect(t, "UNKNOWN format", trusting(""), evidence(make([]byte, snp.MaxSize+1)), snp.Expected{})
	expect(t, "UNKNOWN format", trusting(""), evidence(report, bytes.Repeat(chip().Chain, snp.MaxEndorsements)), snp.Expected{})
	for _, want := range []snp.Expected{{}, {At: now, Nonce: []byte{}}} {
		if _, _, err := trusting("").Verify(evidence(report, chip().Chain), want); err == nil {
			t.Errorf("%+v is accepted", want)
		}
	}
}

// FuzzVerify changes one input at a time. Whatever is authentic must say what the chip signed.
func FuzzVerify(f *testing.F) {
	// The samples are the same in every process, as fuzzing needs.
	sample := func(name string) []byte { return read("../samples/snp/" + name) }
	verifier := must.Get(snp.NewVerifier(snp.Config{Roots: files(sample("root.pem")), Endorsements: files(sample("chain.pem"))}))
	report, quote := sample("report.bin"), &snp.Quote{Message: sample("azure-quote.msg"), Signature: sample("azure-quote.sig")}
	for _, seed := range [][]byte{report, slices.Concat(report, table()), sample("azure-hcl.bin"), sample("chain.pem"), sample("root.crl"), table(),
		chip().WCMAzureQuote(snptest.Guest{}, make([]byte, 32), nil, [32]byte{}), newClaim(true).sign(),
		[]byte(`{"report": [72], "vcek": "", "quote": {"message": [1], "signature": "00", "pcrs": [[1]]}}`)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		snp.Recognise(data)
		for _, e := range []snp.Evidence{{Data: data}, {Data: data, Quote: quote}, evidence(report, data)} {
			if _, a, _ := verifier.Verify(e, snp.Expected{At: now}); a != nil && (a.PlatformInfo != 0x25 || !bytes.HasPrefix(a.Measurement[:], []byte("a sample guest"))) {
				t.Errorf("authentic: %+v", a)
			}
		}
	})
}
