package vstd_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/vstd/emulator"
)

// An editor changes an honest receipt of the devices a and b, and what its verifier knows.
type editor struct {
	*vstd.Receipt
	v *vstd.Verifier
}

func newEditor() editor {
	a, b := twoEpochs("a"), twoEpochs("b")
	return editor{parsed(*emulator.Receipt("r", a, b)).Receipt, &vstd.Verifier{Keys: emulator.Keys(a, b)}}
}

func (e editor) verify() *vstd.Result {
	e.CanonicalDigest = e.Digest().String()
	return e.v.Verify(parsed(*e.Receipt))
}

// attest has device a sign an edited attestation.
func (e editor) attest(edit func(*vstd.Attestation)) {
	a := &e.Attestations[0]
	edit(a)
	a.Signature = e.v.Keys["key:a"].Sign("key:a", a.SignedDigest())
}

// attestAgain adds device a's answer to a second challenge.
func (e editor) attestAgain(edit func(*vstd.Attestation)) {
	challenge, first := e.Challenges[0], e.Attestations[0]
	challenge.ID, challenge.Nonce = "second", vstd.Nonce("second nonce").String()
	first.Firmware = slices.Clone(first.Firmware)
	e.Challenges, e.Attestations = append(e.Challenges, challenge), append(e.Attestations, first)
	e.attest(func(a *vstd.Attestation) {
		a.ID, a.ChallengeID, a.Nonce = "second", challenge.ID, challenge.Nonce
		edit(a)
	})
}

// claim makes this the receipt's only claim.
func (e editor) claim(kind vstd.ClaimKind, subject string, cited ...string) {
	e.Claims = []vstd.Claim{{ID: "c", Kind: kind, SubjectID: subject, Recorded: "PASS", EvidenceIDs: cited}}
}

// fleet enrolls and observes both devices, with a's word for the boundary.
func (e editor) fleet() *vstd.FleetObservation {
	e.Sources[0].Capabilities = append(e.Sources[0].Capabilities, "FLEET_BOUNDARY_ATTESTED")
	e.attest(func(a *vstd.Attestation) { a.Demonstrated = e.Sources[0].Capabilities })
	member := func(id string, status vstd.MemberStatus) vstd.Member {
		return vstd.Member{ID: id, ProfileID: e.Descriptors[0].ProfileID, Status: status}
	}
	e.Manifests = []vstd.Manifest{{
		ID: "m", Boundary: vstd.Boundary{EnrollmentSourceIDs: []string{"source:a"}},
		Members: []vstd.Member{member("a", "ENROLLED"), member("b", "ENROLLED"), member("old", "RETIRED")},
	}}
	e.FleetObservations = []vstd.FleetObservation{{
		ID: "o", ManifestID: "m", SnapshotID: "topology:a", Start: "2026-01-01T00:00:00Z", End: e.CreatedAt, ObservedIDs: []string{"b", "a"},
	}}
	return &e.FleetObservations[0]
}

func (e editor) provider() *vstd.ProviderEvidence {
	e.v.Keys["cloud"] = vstd.HMACKey{Secret: []byte("secret"), Owner: "cloud"}
	p := vstd.ProviderEvidence{
		ID: "p", Provider: "cloud", IssuedAt: "2026-01-01T00:00:00Z", ExpiresAt: e.CreatedAt, Claims: `{"chips":4}`,
		SourceID: "source:a", State: vstd.Verified, HardwareRefs: []string{"source:a", "attestation:a:1"},
	}
	p.Signature = e.v.Keys["cloud"].Sign("cloud", p.SignedDigest("cloud"))
	e.ProviderEvidence = []vstd.ProviderEvidence{p}
	return &e.ProviderEvidence[0]
}

func (e editor) policy(rule vstd.FirmwareRule) {
	e.v.Firmware = vstd.FirmwarePolicy{emulator.FirmwareComponent: rule}
}

func (e editor) remember() { e.v.Prior = newEditor().sealed() }

func (e editor) sealed() *vstd.Evidence { return parsed(*e.Receipt) }

func newFirmware(a *vstd.Attestation) {
	a.Firmware[0].Version, a.Firmware[0].Digest, a.Firmware[0].Reference = "0.9", emulator.FirmwareDigest("0.9"), ""
}

func TestReceiptRules(t *testing.T) {
	bothVersions := []vstd.Digest{emulator.FirmwareDigest("1.0.0"), emulator.FirmwareDigest("0.9")}
	for _, c := range []struct {
		name, want string
		edit       func(editor)
	}{
		{"honest", "PASS", func(editor) {}},
		{"the later identifier", "PASS", func(e editor) { e.Version = "VSTD-3" }},
		{"an id twice", "FAIL R1", func(e editor) { e.Claims[1].ID = e.Claims[0].ID }},
		{"created at no time", "FAIL R1", func(e editor) { e.CreatedAt = "today" }},
		{"no descriptor", "FAIL R2", func(e editor) { e.Physical[0].DescriptorID = "x" }},
		{"another parent", "FAIL R2", func(e editor) { e.Logical[0].ParentIDs[0] = "physical:b" }},
		{"another share", "FAIL R2", func(e editor) { e.Logical[0].Capacity = 1 }},
		{"not in its partition", "FAIL R2", func(e editor) { e.Partitions[0].LogicalIDs = nil }},
		{"oversubscribed", "FAIL R3", func(e editor) {
			e.Partitions = append(e.Partitions, vstd.Partition{ID: "x", ParentID: "physical:a", Capacity: 1})
		}},
		{"raw evidence edited", "FAIL R4", func(e editor) { e.Sources[0].Raw = "AAAA" }},
		{"a host poses as the device", "FAIL R4 R15", func(e editor) { e.Sources[0].Producer = "HOST_RUNTIME" }},
		{"a provider claims mediation", "FAIL R4 R15", func(e editor) { e.Sources[0].Producer = "PROVIDER_CONTROL_PLANE" }},
		{"a short nonce", "FAIL R5", func(e editor) {
			e.attest(func(a *vstd.Attestation) { a.Nonce = vstd.Nonce("7 bytes").String(); e.Challenges[0].Nonce = a.Nonce })
		}},
		{"another nonce", "FAIL R6", func(e editor) { e.Challenges[0].Nonce = vstd.Nonce("something else").String() }},
		{"answered twice", "FAIL R6", func(e editor) {
			e.attestAgain(func(a *vstd.Attestation) { a.ChallengeID, a.Nonce = e.Challenges[0].ID, e.Challenges[0].Nonce })
		}},
		{"answered before it was asked", "FAIL R6", func(e editor) { e.Challenges[0].IssuedAt = e.CreatedAt }},
		{"stale", "FAIL R6", func(e editor) { e.CreatedAt = "2030-01-01T00:00:00Z" }},
		{"another certificate", "FAIL R6", func(e editor) {
			e.Physical[0].CertificateDigest = vstd.Digest{1}.Optional()
			e.attest(func(a *vstd.Attestation) { a.Certificate = &vstd.Certificate{State: vstd.Verified} })
		}},
		{"a measurement edited", "FAIL R6 R15", func(e editor) { e.Attestations[0].Firmware[0].Version = "9" }},
		{"signature stripped", "FAIL R15", func(e editor) { e.Attestations[0].Signature = nil }},
		{"a parent attests for its logical device", "PASS", func(e editor) { e.attest(func(a *vstd.Attestation) { a.SubjectID = "logical:a" }) }},
		{"a link to nowhere", "FAIL R7", func(e editor) { e.Snapshots[0].Links = []vstd.Link{{From: "device", To: "x"}} }},
		{"completeness unbacked", "FAIL R7", func(e editor) { e.Snapshots[0].CompletenessClaimed = true }},
		{"completeness backed", "PASS", func(e editor) { e.fleet(); e.Snapshots[0].CompletenessClaimed = true }},
		{"not in its snapshot", "FAIL R8", func(e editor) { e.Snapshots[0].Nodes = e.Snapshots[0].Nodes[:1] }},
		{"no end", "UNKNOWN R8 S7", func(e editor) { e.Ends, e.Claims = e.Ends[1:], nil }},
		{"no end, yet mediated", "FAIL R15", func(e editor) { e.Ends = e.Ends[1:] }},
		{"the driver edited", "FAIL R9", func(e editor) { e.Executions[0].Workload.Driver = "other" }},
		{"a counter edited", "FAIL R9", func(e editor) { e.Accounting[0].Quantities[0].Value = "1" }},
		{"the outcome edited", "FAIL R9", func(e editor) { e.Ends[0].Outcome = "FAILED" }},
		{"a start moved", "FAIL R9", func(e editor) { e.Starts[0].At = e.CreatedAt }},
		{"counted on the parent", "FAIL R9", func(e editor) { e.Accounting[0].ScopeIDs = []string{"physical:a"} }},
		{"counted elsewhere", "FAIL R9 R10", func(e editor) { e.Accounting[0].ScopeIDs = []string{"physical:b"} }},
		{"provider evidence", "PASS", func(e editor) { e.provider() }},
		{"provider evidence edited", "FAIL R11", func(e editor) { e.provider().Claims = `{"chips":8}` }},
		{"provider evidence unsigned", "UNKNOWN R11", func(e editor) { e.provider().Signature = nil }},
		{"provider evidence alone", "FAIL R15", func(e editor) { e.provider(); e.claim(vstd.DeviceIdentity, "physical:x", "p") }},
		{"a record broken", "FAIL C9 R15", func(e editor) { e.Records[0].Resets[0].BootID = "x" }},
		{"a fleet", "PASS", func(e editor) { e.fleet(); e.claim(vstd.FleetCompleteness, "m") }},
		{"replaced by nobody", "FAIL R13", func(e editor) { e.fleet(); e.Manifests[0].Members[2].ReplacementID = "x" }},
		{"a member missing", "FAIL R14", func(e editor) { e.fleet().ObservedIDs = []string{"a"} }},
		{"a retired member seen", "FAIL R14", func(e editor) { e.fleet().ObservedIDs = []string{"a", "b", "old"} }},
		{"a member seen twice", "FAIL R14", func(e editor) { e.fleet().ObservedIDs = []string{"a", "b", "b"} }},
		{"an unexpected device", "FAIL R14", func(e editor) { e.fleet().UnexpectedIDs = []string{"x"} }},
		{"enrollment unproved", "UNKNOWN R14", func(e editor) { e.fleet(); e.Manifests[0].Boundary.EnrollmentSourceIDs = nil }},
		{"an unknown gap", "FAIL R15", func(e editor) { e.Claims[0].GapIDs = []string{"x"} }},
		{"the whole world", "FAIL R15", func(e editor) { e.Claims[4].Recorded = "UNKNOWN" }},

		{"a record dropped", "FAIL S1", func(e editor) { e.v.Anchors = e.Records[1].Anchors; *e.Receipt = *withoutB(e.Receipt) }},
		{"the same receipt again", "PASS", func(e editor) { e.remember() }},
		{"a successor", "PASS", func(e editor) { e.remember(); e.ID = "next"; e.attestAgain(func(*vstd.Attestation) {}) }},
		{"its id reused", "FAIL S2", func(e editor) { e.remember(); e.attestAgain(func(*vstd.Attestation) {}) }},
		{"replayed under a new id", "FAIL S2", func(e editor) { e.remember(); e.ID = "next" }},
		{"replayed with an unsigned answer", "UNKNOWN S2", func(e editor) {
			e.remember()
			e.attestAgain(func(*vstd.Attestation) {})
			e.ID, e.Attestations[0].Signature, e.Attestations[0].State = "next", nil, "NOT_VERIFIED"
		}},
		{"one device attests for another", "FAIL S3 R15", func(e editor) { e.attest(func(a *vstd.Attestation) { a.SubjectID = "physical:b" }) }},
		{"the provider's key missing", "UNKNOWN C10 S4", func(e editor) { delete(e.v.Keys, "key:"+emulator.ProviderID) }},
		{"no keys hide no overclaim", "FAIL R15", func(e editor) { e.v.Keys = nil; e.claim(vstd.FleetCompleteness, "m", "source:a") }},
		{"a nonce reused", "FAIL S5", func(e editor) {
			e.Challenges = append(e.Challenges, e.Challenges[0])
			e.Challenges[2].ID = "x"
		}},
		{"a capability added unsigned", "FAIL R15", func(e editor) {
			e.Sources[0].Capabilities = append(e.Sources[0].Capabilities, "FLEET_BOUNDARY_ATTESTED")
			e.claim(vstd.FleetCompleteness, "m", "source:a")
		}},
		{"continuity with no record", "UNKNOWN S6", func(e editor) {
			*e.Receipt = *withoutB(e.Receipt)
			e.claim(vstd.AccountingContinuity, "physical:b", "source:b")
		}},
		{"continuity with no evidence", "FAIL R15", func(e editor) { e.claim(vstd.AccountingContinuity, "physical:x") }},
		{"a counter unlinked", "UNKNOWN S7", func(e editor) { e.Observations, e.Claims = e.Observations[1:], nil }},
		{"a record twice", "FAIL S8", func(e editor) { e.Records, e.Claims = append(e.Records, e.Records[0]), nil }},
		{"another device's evidence", "FAIL R15", func(e editor) { e.claim(vstd.FirmwareIntegrity, "physical:b", "source:a", "attestation:a:1") }},
		{"another device's evidence, through a logical one", "FAIL R15", func(e editor) {
			e.attest(func(a *vstd.Attestation) { a.SubjectID = "logical:a" })
			e.Logical[0].ParentIDs = []string{"physical:a", "physical:b"}
			e.claim(vstd.FirmwareIntegrity, "physical:b", "source:a", "attestation:a:1")
		}},
		{"a signed mismatch", "FAIL R15", func(e editor) { e.attest(func(a *vstd.Attestation) { a.Firmware[0].Digest[0]++ }) }},
		{"a signed mismatch, cited through its source", "FAIL R15", func(e editor) {
			e.attest(func(a *vstd.Attestation) { a.Firmware[0].Comparison = "FAILED" })
			e.claim(vstd.FirmwareIntegrity, "physical:a", "source:a")
		}},
		{"firmware changes", "UNKNOWN S9", func(e editor) { e.attestAgain(newFirmware) }},
		{"to a reference digest", "PASS", func(e editor) { e.attestAgain(newFirmware); e.policy(vstd.FirmwareRule{Digests: bothVersions}) }},
		{"to another digest", "FAIL S9", func(e editor) { e.attestAgain(newFirmware); e.policy(vstd.FirmwareRule{Digests: bothVersions[:1]}) }},
		{"to a withdrawn version", "FAIL S9", func(e editor) {
			e.attestAgain(newFirmware)
			e.policy(vstd.FirmwareRule{Digests: bothVersions, Withdrawn: []string{"0.9"}})
		}},
		{"own nonce", "PASS", func(e editor) { e.v.Nonces = []vstd.Nonce{"nonce of a", "nonce of b"} }},
		{"not own nonce", "FAIL nonce", func(e editor) { e.v.Nonces = []vstd.Nonce{"nonce of c"} }},
		{"own nonce, unsigned", "UNKNOWN nonce", func(e editor) {
			e.v.Nonces, e.Claims, e.Attestations[0].Signature, e.Attestations[0].State = []vstd.Nonce{"nonce of a"}, nil, nil, "UNKNOWN"
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := newEditor()
			c.edit(e)
			expect(t, e.verify().Problems, c.want)
		})
	}
}

// withoutB drops every trace of device b's history, and keeps its identity.
func withoutB(r *vstd.Receipt) *vstd.Receipt {
	r.Records, r.Claims = r.Records[:1], nil
	r.Executions, r.Starts, r.Ends = r.Executions[:2], r.Starts[:2], r.Ends[:2]
	r.Observations, r.Accounting = r.Observations[:2], r.Accounting[:2]
	return r
}

func TestTheIdentifierIsNotNormalised(t *testing.T) {
	e := newEditor()
	e.Version = "VSTD-3"
	expect(t, e.v.Verify(e.sealed()).Problems, "FAIL R1")
}

func TestTheLastDeclarationCounts(t *testing.T) {
	for want, order := range map[string][2]vstd.Support{"UNSUPPORTED": {"SUPPORTED", "UNSUPPORTED"}, "UNKNOWN": {"UNSUPPORTED", "SUPPORTED"}} {
		e := newEditor()
		e.claim(vstd.FleetCompleteness, "m")
		for _, support := range order {
			e.Declarations = append(e.Declarations, vstd.Declaration{Capability: "FLEET_BOUNDARY_ATTESTED", Support: support})
		}
		if got := e.verify().Claims[0].Verdict.String(); got != want {
			t.Errorf("after %v: got %s", order, got)
		}
	}
}

func TestAPassSaysWhatItRestsOn(t *testing.T) {
	for want, edit := range map[string]func(editor){
		"":                      func(e editor) { e.claim(vstd.DeviceIdentity, "physical:a", "source:a") },
		"not a physical device": func(e editor) { e.claim(vstd.DeviceIdentity, "physical:undeclared", "source:a") },
		"producer's word":       func(e editor) { e.Attestations = nil; e.claim(vstd.ExecutionObserved, "job:a:1", "source:a") },
		"manifest":              func(e editor) { e.fleet(); e.claim(vstd.FleetCompleteness, "m") },
	} {
		e := newEditor()
		edit(e)
		if claim := e.verify().Claims[0]; claim.Verdict.String() != "PASS" || !strings.Contains(claim.Limit, want) || want == "" && claim.Limit != "" {
			t.Errorf("got %s with the limit %q, want %q", claim.Verdict, claim.Limit, want)
		}
	}
}

func TestTotals(t *testing.T) {
	for want, values := range map[string][2]vstd.Decimal{
		"101.50": {"1.50", "1e2"}, "5.5": {".5", "5."}, "0": {"-0", "+0"}, "0.0012": {"12E-4", "0"}, "1012": {" 1_000 ", "١٢"},
		"100000000000000000000000000000000001": {"1e35", "1"},
	} {
		e := newEditor()
		e.Accounting[0].Quantities[0].Value, e.Accounting[1].Quantities[0].Value = values[0], values[1]
		totals, problems := e.sealed().Receipt.Totals()
		if expect(t, problems, "PASS"); fmt.Sprint(totals[0]) != "{physical:a operations ops "+want+" true}" {
			t.Errorf("%q: got %v, want %s", values, totals, want)
		}
	}
	for _, c := range []struct {
		want string
		edit func(editor)
	}{
		{"FAIL totals", func(e editor) { e.Accounting[0].ScopeIDs = []string{"physical:a"} }},
		{"FAIL totals", func(e editor) { e.Logical[1].ParentIDs = []string{"physical:a"} }},
		{"UNKNOWN totals", func(e editor) { e.Accounting[0].Quantities[0].Value = "1e999999999" }},
	} {
		e := newEditor()
		c.edit(e)
		totals, problems := e.sealed().Receipt.Totals()
		if expect(t, problems, c.want); totals != nil {
			t.Errorf("got totals with problems: %v", totals)
		}
	}
}

func BenchmarkReceiptOf500Devices(b *testing.B) {
	fleet := emulator.Fleet("test", 500, start)
	file, verifier := emulator.File(*emulator.Receipt("r", fleet...)), vstd.Verifier{Keys: emulator.Keys(fleet...)}
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		if result := verifier.Verify(must.Get(vstd.Parse(file))); len(result.Problems) > 0 {
			b.Fatal(result.Problems)
		}
	}
}
