// Package emulator makes honest VSTD-3 evidence for tests, demonstrations and
// benchmarks. Everything follows from the seed, its HMAC keys included, so
// nothing it signs proves anything.
package emulator

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/anchord/anchord/vstd"
)

// What every emulated device and anchor is labelled with.
const (
	ProviderID        = "emulated-provider"
	FirmwareComponent = "emulated-firmware"

	providerKeyID = "key:" + ProviderID
	profileID     = "emulated-accelerator"
)

var demonstrated = []vstd.Capability{
	"DEVICE_IDENTITY_ATTESTED", "FIRMWARE_ATTESTED", "EXECUTION_OBSERVED", "EXECUTION_ATTESTED",
	"EXECUTION_ACCOUNTING_EVIDENCED", "CONTINUITY_ATTESTED", "COMPLETE_MEDIATION_ATTESTED",
}

// A Device is an accelerator that signs each event as it happens.
type Device struct {
	// Now dates whatever happens next. Each event moves it on by Tick.
	Now  time.Time
	Tick time.Duration
	// FirmwareVersion is what the next attestation measures.
	FirmwareVersion string

	seed, name    string
	key, provider vstd.HMACKey
	record        vstd.Record
	lists         vstd.Receipt // The executions and attestations so far.
}

// New boots a device. Devices with one seed share an anchor provider, and two
// made alike have the same history until they are driven differently.
func New(seed, name string, now time.Time) *Device {
	d := &Device{Now: now, Tick: time.Second, FirmwareVersion: "1.0.0", seed: seed, name: name}
	d.record.Device = d.named("physical")
	d.key = vstd.HMACKey{Secret: derive(seed, "key", name)[:], Owner: d.ID()}
	d.provider = vstd.HMACKey{Secret: derive(seed, "provider")[:], Owner: ProviderID}
	d.open(vstd.DeviceBoot, vstd.Reset{Reason: "first boot"})
	return d
}

func derive(parts ...string) *vstd.Digest {
	var preimage []byte
	for _, part := range parts {
		preimage = append(binary.AppendUvarint(preimage, uint64(len(part))), part...)
	}
	return new(vstd.Digest(sha256.Sum256(preimage)))
}

func stamp(t time.Time) vstd.Timestamp {
	return vstd.Timestamp(t.UTC().Format("2006-01-02T15:04:05.999999Z"))
}

// ID is the device's identity: "physical:" and its name.
func (d *Device) ID() string { return d.record.Device }

func (d *Device) named(kind string) string { return kind + ":" + d.name }

func (d *Device) numbered(kind string, n int) string { return d.named(kind) + ":" + strconv.Itoa(n) }

func (d *Device) head() *vstd.Event { return &d.record.Events[len(d.record.Events)-1] }

// emit completes, signs and records an event that has its position and link.
func (d *Device) emit(event vstd.Event) *vstd.Event {
	event.ID = fmt.Sprintf("%s:%s:%d", d.named("event"), event.Epoch, event.Sequence)
	event.Device, event.Timestamp = d.ID(), stamp(d.Now)
	event.RollingRoot = event.ComputeRoot()
	event.Signature = d.key.Sign(d.named("key"), event.RollingRoot)
	d.record.Events, d.Now = append(d.record.Events, event), d.Now.Add(d.Tick)
	return d.head()
}

func (d *Device) open(opener vstd.EventType, reset vstd.Reset) {
	epoch := len(d.record.Resets)
	reset.Device, reset.Epoch, reset.BootID = d.ID(), vstd.EpochOf(uint64(epoch)), d.numbered("boot", epoch)
	d.record.Resets = append(d.record.Resets, reset)
	d.emit(vstd.Event{
		Position: vstd.Position{Epoch: reset.Epoch}, Type: opener,
		PayloadDigest: *derive(reset.BootID, d.FirmwareVersion), PreviousRoot: reset.GenesisRoot(),
	})
}

func (d *Device) extend(kind vstd.EventType, executionID string, payload vstd.Digest) *vstd.Event {
	head := d.head()
	return d.emit(vstd.Event{
		Position: vstd.Position{Epoch: head.Epoch, Sequence: head.Sequence + 1}, Type: kind,
		PartitionID: d.named("partition"), ExecutionID: executionID, PayloadDigest: payload, PreviousRoot: head.RollingRoot,
	})
}

// Run runs a workload to its end, which takes three events.
func (d *Device) Run(workload string) {
	n := len(d.lists.Executions) + 1
	id, drawn, logical := d.numbered("job", n), derive(d.seed, d.numbered("job", n), workload), []string{d.named("logical")}

	execution := vstd.Execution{
		ID: id, LogicalIDs: logical, SnapshotID: d.named("topology"), SubmittedAt: stamp(d.Now),
		Workload: vstd.Workload{ID: workload, Executable: derive(workload).Optional()},
	}
	event := d.extend(vstd.ExecStart, id, execution.PayloadDigest())
	d.lists.Executions = append(d.lists.Executions, execution)
	d.lists.Starts = append(d.lists.Starts, vstd.Start{ExecutionID: id, EventID: event.ID, At: event.Timestamp})

	accounting := vstd.Accounting{
		ID: d.numbered("accounting", n), ExecutionID: id, ScopeIDs: logical, ObservedAt: stamp(d.Now), SourceIDs: []string{d.named("source")},
		Quantities: []vstd.Quantity{{
			Name: "operations", Unit: "ops", Value: vstd.Decimal(fmt.Sprint(binary.BigEndian.Uint32(drawn[:]))), Scope: "whole execution",
			Method: "FIRMWARE_COUNTER", Exactness: "EXACT_FOR_DECLARED_SCOPE", SourceID: d.named("source"),
		}},
	}
	event = d.extend(vstd.ExecObservation, id, accounting.PayloadDigest())
	d.lists.Accounting = append(d.lists.Accounting, accounting)
	d.lists.Observations = append(d.lists.Observations, vstd.Observation{ExecutionID: id, EventID: event.ID, AccountingID: accounting.ID, At: event.Timestamp})

	end := vstd.End{ExecutionID: id, Outcome: "COMPLETED", Outputs: []vstd.Digest{*drawn}}
	event = d.extend(vstd.ExecEnd, id, end.PayloadDigest())
	end.EventID, end.At = event.ID, event.Timestamp
	d.lists.Ends = append(d.lists.Ends, end)
}

// Anchor has the provider anchor the latest event, unless it has already.
func (d *Device) Anchor() vstd.Anchor {
	head := d.head()
	if n := len(d.record.Anchors); n == 0 || d.record.Anchors[n-1].Position != head.Position {
		d.record.Anchors = append(d.record.Anchors, vstd.Anchor{
			ID: fmt.Sprintf("anchor:%s:%s:%s:%d", ProviderID, d.ID(), head.Epoch, head.Sequence), Device: d.ID(),
			Position: head.Position, RollingRoot: head.RollingRoot, AnchoredAt: stamp(d.Now), ProviderID: ProviderID,
			Signature: *d.provider.Sign(providerKeyID, head.RollingRoot),
		})
	}
	return d.record.Anchors[len(d.record.Anchors)-1]
}

// Reset anchors the latest event and opens the next epoch.
func (d *Device) Reset(reason string) {
	anchor := d.Anchor()
	d.open(vstd.DeviceReset, vstd.Reset{Reason: reason, PriorEpoch: &anchor.Epoch, PriorRoot: anchor.RollingRoot.Optional(), AnchorID: anchor.ID})
}

// FirmwareDigest is what a device with that version of the firmware measures.
func FirmwareDigest(version string) vstd.Digest { return *derive(FirmwareComponent, version) }

// Attest answers a challenge of 8 bytes or more. The answer holds for a year.
func (d *Device) Attest(nonce []byte) {
	n, firmware := len(d.lists.Challenges)+1, FirmwareDigest(d.FirmwareVersion)
	challenge := vstd.Challenge{
		ID: d.numbered("challenge", n), Nonce: base64.StdEncoding.EncodeToString(nonce), VerifierID: "verifier",
		IssuedAt: stamp(d.Now), ExpiresAt: stamp(d.Now.AddDate(1, 0, 0)),
	}
	attestation := vstd.Attestation{
		ID: d.numbered("attestation", n), SubjectID: d.ID(), ChallengeID: challenge.ID, Nonce: challenge.Nonce,
		IssuedAt: challenge.IssuedAt, ExpiresAt: challenge.ExpiresAt, SourceID: d.named("source"), State: vstd.Verified, Demonstrated: demonstrated,
		Firmware: []vstd.Firmware{{Reference: firmware.Optional(), Measurement: vstd.Measurement{
			Component: FirmwareComponent, Digest: firmware, Algorithm: "SHA-256", Version: d.FirmwareVersion, Comparison: vstd.Verified,
		}}},
	}
	attestation.Signature = d.key.Sign(d.named("key"), attestation.SignedDigest())
	d.lists.Challenges, d.lists.Attestations = append(d.lists.Challenges, challenge), append(d.lists.Attestations, attestation)
}

// Record returns the device's history so far, which later events leave as it is.
func (d *Device) Record() *vstd.Record {
	r := d.record
	r.Events, r.Resets, r.Anchors = slices.Clone(r.Events), slices.Clone(r.Resets), slices.Clone(r.Anchors)
	return &r
}
