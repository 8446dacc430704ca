package verify_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"log"
	"maps"
	"math/bits"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/snp/snptest"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/wcm"
)

var casePKI = sync.OnceValues(func() (*snptest.PKI, *snptest.Chip) {
	pki := snptest.New("Milan")
	return pki, pki.NewChip(snp.VCEK, snp.TCB{})
})

var measurementPolicy = fmt.Sprintf("  policy: {measurements: [%x]}\n", samples.Measurement)

// caseTrust pins the test root. Its settings carry on from the snp section.
func caseTrust(t testing.TB, settings string) *verify.Trust {
	pki, chip := casePKI()
	dir := t.TempDir()
	files := samples.Files{"root.pem": pki.Root, "chain.pem": chip.Chain, "trust.yaml": []byte("snp:\n  roots: root.pem\n  certs: chain.pem\n" + settings)}
	if err := files.Write(dir); err != nil {
		t.Fatal(err)
	}
	return must.Get(verify.LoadTrust(filepath.Join(dir, "trust.yaml")))
}

func onHardware(name string, start time.Time) *samples.Attempt {
	a := samples.NewAttempt(name, start)
	_, chip := casePKI()
	a.RunOn(chip)
	return a
}

// caseParts returns an attempt's evidence with every part in a file of its own.
func caseParts(a *samples.Attempt) samples.Files {
	grant, granted := a.Renewal(1, "")
	denial, denied := a.Renewal(2, "serving_image")
	return samples.Files{
		"quote.json": a.Quote(a.Nonce), "sweep.json": a.Sweep(a.Nonce, false), "lease.json": samples.Array(a.Lease(1, wcm.RevocationDetected)),
		"grant.json": grant, "granted.json": granted, "denial.json": denial, "denied.json": denied,
	}
}

// changed returns files with some replaced, added, or if nil removed.
func changed(files, changes samples.Files) samples.Files {
	result := samples.Files{}
	maps.Copy(result, files)
	maps.Copy(result, changes)
	maps.DeleteFunc(result, func(_ string, data []byte) bool { return data == nil })
	return result
}

func asCase(files samples.Files) *verify.Case {
	c := new(verify.Case)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		c.Files = append(c.Files, verify.File{Name: name, Data: files[name]})
	}
	return c
}

func checkFiles(trust *verify.Trust, files samples.Files, options verify.CheckOptions) (*verdict.Report, error) {
	report, _, err := verify.Check(context.Background(), trust, asCase(files), options)
	return report, err
}

// relaunched makes a's quotes those of another guest on the same chip, alike in all but REPORT_ID.
func relaunched(a *samples.Attempt) *samples.Attempt {
	_, chip := casePKI()
	quote := a.Quote
	a.Quote = func(nonce string) []byte {
		data := quote(nonce)
		encoded := must.Get(canon.Parse(data)).Get("quote_b64").Text
		report := must.Get(base64.StdEncoding.DecodeString(encoded))
		report[0x140] = 1
		chip.Sign(report)
		return bytes.Replace(data, []byte(encoded), []byte(base64.StdEncoding.EncodeToString(report)), 1)
	}
	return a
}

func TestSplicedAttemptsNeverPass(t *testing.T) {
	a := onHardware("a", samples.Start)
	otherKeys := samples.NewAttempt("b", samples.Start)
	otherKeys.RecordKey, otherKeys.SweepKey = samples.Key("other runtime"), samples.Key("other sweep")
	_, chip := casePKI()
	otherKeys.RunOn(chip)
	attested := caseTrust(t, measurementPolicy+fmt.Sprintf("broker_keys: %s\n", edsig.Public(a.BrokerKey)))
	pinned := caseTrust(t, string(a.Trust()))
	for name, c := range map[string]struct {
		b     *samples.Attempt
		trust *verify.Trust
	}{
		"the same guest and keys, later":     {onHardware("b", samples.Start.Add(time.Hour)), pinned},
		"another guest, same keys and times": {relaunched(onHardware("b", samples.Start)), pinned},
		"other attested keys, same times":    {otherKeys, attested},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ours, theirs := caseParts(a), caseParts(c.b)
			names := slices.Sorted(maps.Keys(ours))
			for choice := range uint(1) << len(names) {
				files := maps.Clone(ours)
				for i, name := range names {
					if choice>>i&1 == 1 {
						files[name] = theirs[name]
					}
				}
				taken := bits.OnesCount(choice)
				report := must.Get(checkFiles(c.trust, files, verify.CheckOptions{}))
				if whole := taken == 0 || taken == len(names); whole != (report.Verdict() == verdict.Pass) {
					t.Fatalf("with %07b of %s, last first, from the other attempt:\n%s", choice, names, report)
				}
			}
			for _, name := range names {
				report := must.Get(checkFiles(c.trust, changed(ours, samples.Files{"extra.json": theirs[name]}), verify.CheckOptions{Nonce: a.Nonce}))
				if report.Verdict() == verdict.Pass {
					t.Errorf("with the other attempt's %s added:\n%s", name, report)
				}
			}
		})
	}
}

func TestCheckVerdicts(t *testing.T) {
	a := onHardware("a", samples.Start)
	_, chip := casePKI()
	whole := caseParts(a)
	release := changed(whole, samples.Files{"grant.json": nil, "granted.json": nil, "denial.json": nil, "denied.json": nil})
	pins, nonce := string(a.Trust()), must.Get(hex.DecodeString(a.Nonce))
	records := a.Lease(1, wcm.RevocationDetected)
	bareReport := must.Get(base64.StdEncoding.DecodeString(must.Get(canon.Parse(chip.WCMQuote(snptest.Guest{}, nonce, nil))).Get("quote_b64").Text))
	leaseOf := func(change func(*samples.Attempt)) []byte {
		other := *a
		change(&other)
		return samples.Array(other.Lease(1, wcm.RevocationDetected))
	}
	withDetail := func(detail string) samples.Files {
		return samples.Files{"lease.json": leaseOf(func(a *samples.Attempt) { a.Detail = detail })}
	}
	busy, busyEvidence := a.Renewal(2, "key_available")
	_, firstEvidence := a.Renewal(1, "")
	renewalNonce := must.Get(wcm.ParseEvidence(must.Get(canon.Parse(firstEvidence)))).Nonce
	twiceRenewed := samples.Array(a.Lease(2, wcm.LapseDetected))

	for _, c := range []struct {
		settings      string
		base, changes samples.Files
		want          verdict.Verdict
		text          string
	}{
		// Keys.
		{measurementPolicy, release, nil, verdict.Pass, "key wiped (attested key)"},
		{pins, release, nil, verdict.Pass, "key wiped (pinned key)"},
		{"", release, nil, verdict.Unknown, "only if the SNP policy lists the measurement"},
		{measurementPolicy, release, samples.Files{"lease.json": leaseOf(func(a *samples.Attempt) { a.RecordKey = samples.Key("host") })}, verdict.Unknown, "no key is pinned"},
		{measurementPolicy, release, samples.Files{"quote.json": chip.WCMAzureQuote(snptest.Guest{Measurement: samples.Measurement}, nonce, nil, [32]byte{})}, verdict.Unknown, "no key is pinned"},
		{pins, release, samples.Files{"quote.json": chip.WCMAzureQuote(snptest.Guest{}, nonce, nil, [32]byte{})}, verdict.Pass, "pinned key"},
		{measurementPolicy + "wcm: {waive: [sweep]}", release, samples.Files{"sweep.json": nil}, verdict.Unknown, "no key is pinned"},
		// Missing parts.
		{pins, release, samples.Files{"quote.json": nil}, verdict.Unknown, "no quote was presented"},
		{pins, release, samples.Files{"sweep.json": nil}, verdict.Unknown, "no sweep was presented"},
		{pins, release, samples.Files{"lease.json": nil}, verdict.Unknown, "no lease was presented"},
		{pins, nil, samples.Files{"report.bin": bareReport}, verdict.Unknown, "no sweep was presented"},
		{pins + "wcm: {waive: [quote, sweep]}", release, samples.Files{"quote.json": nil, "sweep.json": nil}, verdict.Pass, "the quote is waived; the sweep is waived"},
		{pins + "wcm: {waive: [sweep]}", release, samples.Files{"sweep.json": a.Sweep(a.Nonce, true)}, verdict.Fail, "aliasing"},
		{pins, nil, samples.Files{"notes.txt": []byte("[notes]")}, verdict.Unknown, "no evidence was found"},
		// Layouts.
		{pins, release, samples.Files{"quote.json": nil, "report.bin": bareReport}, verdict.Pass, "a bare report"},
		{pins, release, samples.Files{"lease.json": records[5], "z": records[0], "y": samples.Array(records[1:5])}, verdict.Pass, "key wiped"},
		{pins, release, samples.Files{"lease.json": records[5], "z": samples.Array(records[:4])}, verdict.Fail, "has sequence 5"},
		{pins, whole, samples.Files{"copy.json": samples.Array(records[:2]), "again.json": whole["grant.json"], "same.json": whole["sweep.json"]}, verdict.Pass, "applied at record 1"},
		{pins, nil, samples.Files{"all": bytes.Join(slices.Collect(maps.Values(whole)), []byte("\n"))}, verdict.Pass, "applied at record 1"},
		{pins, whole, samples.Files{"more.json": whole["denial.json"][:99]}, verdict.Fail, "more.json: not valid JSON"},
		{pins, whole, samples.Files{"lease.json": samples.Array(append(records[:6:6], []byte("{}")))}, verdict.Fail, "item 7"},
		// One attempt.
		{pins, release, samples.Files{"new.json": leaseOf(func(a *samples.Attempt) { a.Start = a.Start.Add(time.Hour) })}, verdict.Fail, "new lease was started on an old challenge"},
		{pins, release, samples.Files{"fork.json": twiceRenewed}, verdict.Fail, "differ at record 2"},
		{pins, release, samples.Files{"other.json": a.Sweep(a.Nonce, true)}, verdict.Fail, "second sweep"},
		{pins, release, samples.Files{"second.json": relaunched(onHardware("a", a.Start)).Quote(a.Nonce)}, verdict.Fail, "two guests"},
		{pins, release, withDetail(`{"serving_image":"` + a.Weights + `"}`), verdict.Fail, "the quote proves"},
		// Renewals.
		{pins, whole, samples.Files{"lease.json": twiceRenewed}, verdict.Fail, "record 2 (renewal_succeeded) comes after a revocation"},
		{pins, whole, samples.Files{"lease.json": twiceRenewed, "denial.json": busy, "denied.json": busyEvidence}, verdict.Pass, "granted 1 of the lease's renewals"},
		{pins, whole, samples.Files{"lease.json": samples.Array(a.Lease(0, wcm.LapseDetected))}, verdict.Unknown, "it was not applied"},
		{pins, whole, samples.Files{"granted.json": nil}, verdict.Unknown, "was not presented"},
		{pins, whole, samples.Files{"lease.json": leaseOf(func(a *samples.Attempt) { a.Nonce = renewalNonce })}, verdict.Fail, "both granted on one challenge"},
		{measurementPolicy, whole, nil, verdict.Unknown, "broker_keys"},
		// Demands.
		{pins + "wcm: {max_stop_delay: 1s, time_floor: sound, stop_floor: adapter}", release, nil, verdict.Pass, ""},
		{pins + "wcm: {max_stop_delay: 999ms}", release, nil, verdict.Fail, "outlived the lease by 1s"},
		{pins + "wcm: {max_stop_delay: 1s}", release, withDetail(`{}`), verdict.Unknown, "no cadence"},
		{pins + "wcm: {time_floor: weaker}", release, withDetail(`{"trusted_time_source":"none-best-effort"}`), verdict.Fail, "time floor is none"},
		{pins + "wcm: {stop_floor: adapter}", release, withDetail(`{}`), verdict.Unknown, "states none"},
		{pins + "wcm: {weights: '" + a.Manifest + "'}", release, nil, verdict.Fail, "for the weights"},
		{pins + "wcm: {sweep_range: '0:4096'}", release, nil, verdict.Fail, "does not contain"},
	} {
		reported(t, c.want, c.text)(checkFiles(caseTrust(t, c.settings), changed(c.base, c.changes), verify.CheckOptions{Nonce: a.Nonce}))
	}
	trust := caseTrust(t, pins)
	reported(t, verdict.Fail, "another challenge")(checkFiles(trust, whole, verify.CheckOptions{Nonce: samples.Nonce("new")}))
	running := samples.Files{"lease.json": samples.Array(records[:2])}
	reported(t, verdict.Pass, "so far")(checkFiles(trust, changed(release, running), verify.CheckOptions{Prefix: true}))
	reported(t, verdict.Unknown, "shows no ending")(checkFiles(trust, changed(whole, running), verify.CheckOptions{Prefix: true}))
}

// The serving guard's records have the whole manifest's hash, and the broker's decisions its identity.
func TestManifestTiesItsTwoHashes(t *testing.T) {
	a := onHardware("a", samples.Start)
	text := fmt.Appendf(nil, `{"weights_hash":%q,"release_policy":{},"custody":{"attestation_cadence":"1m"},"signatures":[{"by":"builder"}]}`, a.Weights)
	manifest := must.Get(wcm.ParseManifest(must.Get(canon.Parse(text))))
	a.Manifest = manifest.Identity
	files := caseParts(a)
	a.Manifest = manifest.WholeHash
	files["lease.json"] = caseParts(a)["lease.json"]
	trust := caseTrust(t, string(a.Trust()))
	reported(t, verdict.Unknown, "present the manifest")(checkFiles(trust, files, verify.CheckOptions{}))

	files["manifest.json"], trust.WCM.Manifest = text, manifest.Identity
	reported(t, verdict.Pass, "")(checkFiles(trust, files, verify.CheckOptions{}))
	trust.WCM.Time = wcm.TimeSound // The lease says so, but its manifest does not.
	reported(t, verdict.Fail, "time floor is none")(checkFiles(trust, files, verify.CheckOptions{}))
	files["manifest.json"] = bytes.Replace(text, []byte("1m"), []byte("1h"), 1)
	reported(t, verdict.Fail, "not under the manifest")(checkFiles(trust, files, verify.CheckOptions{}))
}

func TestBundleHasEvidenceAndNoTrust(t *testing.T) {
	a := onHardware("a", samples.Start)
	pki, _ := casePKI()
	const secret = "not for any bundle"
	files := changed(caseParts(a), samples.Files{
		"trust.yaml": a.Trust(), "token": []byte(secret),
		"root.pem": slices.Concat(pki.Root, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte(secret)})),
	})
	trust := caseTrust(t, string(a.Trust()))
	_, basis, err := verify.Check(t.Context(), trust, asCase(files), verify.CheckOptions{})
	var saved bytes.Buffer
	if err != nil || basis.WriteBundle(&saved) != nil {
		t.Fatal(err)
	}
	bundle := must.Get(verify.ParseBundle(saved.Bytes()))
	for _, file := range bundle.Files {
		if file.Name == "trust.yaml" || file.Name == "token" || bytes.Contains(file.Data, []byte("PRIVATE")) {
			t.Errorf("the bundle has %s", file.Name)
		}
	}
	recheck := func() (*verdict.Report, error) {
		report, _, err := verify.Check(t.Context(), trust, bundle, verify.CheckOptions{})
		return report, err
	}
	trust.SNP.Certs = nil // The first verifier's own copy of the chain has gone into the bundle.
	reported(t, verdict.Pass, "")(recheck())
	trust.SNP.Roots = nil
	reported(t, verdict.Unknown, "root")(recheck())

	for text, message := range map[string]string{
		strings.Replace(saved.String(), "/v1", "/v2", 1): "newer", saved.String()[:500]: "damaged", saved.String() + "{}": "damaged",
		strings.Replace(saved.String(), `"files"`, `"trust":{},"files"`, 1): "damaged",
	} {
		if _, err := verify.ParseBundle([]byte(text)); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
}

func FuzzCheck(f *testing.F) {
	a := onHardware("a", samples.Start)
	files, trust := caseParts(a), caseTrust(f, string(a.Trust()))
	for _, data := range files {
		f.Add(data)
	}
	f.Add([]byte(`{"kind":"anchord-bundle/v1","files":[{"name":"a","data":"e30="}]}`))
	delete(files, "lease.json")
	lease := a.Lease(1, wcm.RevocationDetected)
	files["cut.json"] = samples.Array(lease[:3])
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = verify.ParseBundle(data)
		report, err := checkFiles(trust, changed(files, samples.Files{"fuzzed.json": data}), verify.CheckOptions{})
		if signature := must.Get(canon.Parse(lease[5])).Get("signature_b64url").Text; err == nil && report.Verdict() == verdict.Pass &&
			!bytes.Contains(data, []byte(signature)) && !bytes.Contains(data, []byte(`\u`)) {
			t.Errorf("a lease with no termination passes:\n%s", report)
		}
	})
}

func BenchmarkCheck(b *testing.B) {
	for b.Loop() {
		trust := must.Get(verify.LoadTrust("../samples/case-trust.yaml"))
		report, _, err := verify.Check(b.Context(), trust, must.Get(verify.ReadCase("../samples/case")), verify.CheckOptions{})
		if err != nil || report.Verdict() != verdict.Pass {
			b.Fatal(report, err)
		}
	}
}

func ExampleCheck() {
	trust, err := verify.LoadTrust("../samples/case-trust.yaml")
	if err != nil {
		log.Fatal(err)
	}
	evidence, err := verify.ReadCase("../samples/case")
	if err != nil {
		log.Fatal(err)
	}
	report, _, err := verify.Check(context.Background(), trust, evidence, verify.CheckOptions{Nonce: samples.Nonce("release")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict(), report.Reason())
	// Output: PASS the runtime ran on SEV-SNP hardware, swept its memory, held the lease and wiped the key
}
