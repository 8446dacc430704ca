package demo

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/vstd/emulator"
	"github.com/anchord/anchord/wcm"
)

// A story is what a small fleet signed in the last few minutes, under keys made for it.
type story struct {
	anchored [][]byte // In the order in which it goes to the log.
	files    map[string][]byte
	cases    []Case
	running  []*wcm.LeaseWriter
	err      error // The first failure to sign.

	now       time.Time
	model     samples.Attempt
	submitter ed25519.PrivateKey
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil) // The system's generator does not fail.
	return key
}

func newDigest() string { return wcm.Digest(sha256.Sum256([]byte(rand.Text()))) }

func newStory() *story {
	s := &story{files: map[string][]byte{}, now: time.Now().Truncate(time.Second), submitter: newKey()}
	s.model = samples.Attempt{
		RecordKey: newKey(), SweepKey: newKey(), Weights: newDigest(), Manifest: newDigest(), Detail: samples.NewAttempt("", s.now).Detail,
	}
	s.background()

	attempt := s.attempt(4 * time.Minute)
	sweep, lease := attempt.Sweep(attempt.Nonce, false), attempt.Lease(3, wcm.RevocationDetected)
	s.anchor(sweep)
	s.anchor(lease...)

	// Ed25519 is deterministic, so the two histories share their first records.
	restored := s.attempt(6 * time.Minute)
	first, second := restored.Lease(1, wcm.RevocationDetected), restored.Lease(4, wcm.LapseDetected)
	s.anchor(first...)
	s.anchor(second[2:]...)

	seed := rand.Text()
	honest := s.device(seed, "gpu-0", "training", "evaluation")
	honest.Reset("maintenance")
	s.work(honest, "inference", "inference")
	s.device(seed, "gpu-1", "training", "undeclared training", "undeclared training")
	rolledBack := s.device(seed, "gpu-1", "training", "inference", "inference", "inference")

	s.present(Case{Title: "An honest lease: renewed, revoked, and its key wiped", command: "lease", file: "lease.jsonl"}, lease...)
	s.present(Case{Title: "An honest memory sweep", command: "sweep", file: "sweep.json", nonce: attempt.Nonce}, sweep)
	s.present(Case{Title: "An honest device history, across a reset", command: "vstd", file: "device.json"}, receipt(honest))
	s.present(Case{Title: "The same lease, with its revocation deleted", command: "lease", file: "deleted.jsonl"}, lease[:4]...)
	s.present(Case{Title: "A revoked lease, restored from a snapshot and run on", command: "lease", file: "restored.jsonl"}, second...)
	s.present(Case{Title: "A device, rolled back to hide two jobs", command: "vstd", file: "rolled-back.json"}, receipt(rolledBack))
	s.files["hmac-keys.json"] = emulator.KeyFile(honest, rolledBack)
	s.files[trustFile] = fmt.Appendf(nil, "lease_keys: [%s]\nsweep_keys: [%s]\nroot_keys: [%s]\nhmac_keys: hmac-keys.json\nlog:\n  policy: log/policy\n  audit_token_file: log/audit.token\n",
		edsig.Public(s.model.RecordKey), edsig.Public(s.model.SweepKey), edsig.Public(s.submitter))
	return s
}

// background anchors the streams that nobody presents, for the explorer to find.
func (s *story) background() {
	s.anchor(s.attempt(50*time.Minute).Lease(2, wcm.LapseDetected)...)         // Anchored late.
	s.anchor(s.attempt(7*time.Minute).Lease(3, wcm.RevocationDetected)[:5]...) // Never wiped.
	s.anchor(slices.Delete(s.attempt(6*time.Minute).Lease(4, wcm.RevocationDetected), 2, 4)...)
	s.anchor(s.attempt(9*time.Minute).Lease(10, wcm.LapseDetected)...)

	retried := s.attempt(0)
	retried.SweepKey = newKey()
	s.anchor(retried.Sweep(retried.Nonce, true), retried.Sweep(retried.Nonce, false))

	for range 2 {
		writer := s.attempt(0).Writer()
		started, err := writer.Next(wcm.LeaseStarted, s.now, s.model.Detail)
		s.running, s.err = append(s.running, writer), cmp.Or(s.err, err)
		s.anchor(started)
	}
}

func (s *story) attempt(ago time.Duration) *samples.Attempt {
	attempt := s.model
	attempt.Nonce, attempt.Start = rand.Text(), s.now.Add(-ago)
	return &attempt
}

func (s *story) anchor(evidence ...[]byte) { s.anchored = append(s.anchored, evidence...) }

func (s *story) present(c Case, lines ...[]byte) {
	s.cases, s.files[c.file] = append(s.cases, c), append(bytes.Join(lines, []byte("\n")), '\n')
}

// device boots a device and has it work. Two with one seed and name start with one history.
func (s *story) device(seed, name string, workloads ...string) *emulator.Device {
	device := emulator.New(seed, name, s.now.Add(-time.Minute))
	device.Attest([]byte(seed))
	s.work(device, workloads...)
	return device
}

// work anchors the device's root after each workload.
func (s *story) work(device *emulator.Device, workloads ...string) {
	for _, workload := range workloads {
		device.Run(workload)
		anchor := device.Anchor()
		root, err := vstd.RootAt(anchor.Device, anchor.Position, anchor.RollingRoot)
		var signed *vstd.SignedRoot
		if err == nil {
			signed, err = root.Sign(s.submitter, "")
		}
		if s.err = cmp.Or(s.err, err); err == nil {
			s.anchor(signed.Canonical)
		}
	}
}

func receipt(device *emulator.Device) []byte {
	return bytes.TrimSpace(emulator.File(*emulator.Receipt("receipt:"+device.ID(), device)))
}
