package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/vstd/emulator"
)

// A rootSigner is a submitter's key.
type rootSigner struct{ file, public string }

func newRootSigner(t *testing.T) rootSigner {
	file := filepath.Join(t.TempDir(), "root.key")
	return rootSigner{file, strings.TrimSpace(run(t, "anchord", "keygen", "--out", file).expect(0).stdout)}
}

// A deviceStory has a namespace of its own in a log that others share.
type deviceStory struct {
	*testing.T
	log      *served
	signer   rootSigner
	hmacKeys string
}

func (s deviceStory) anchor(signer rootSigner, file string) {
	s.Helper()
	run(s.T, "anchord", "submit", file, "--data", s.log.dir, "--key", signer.file, "--namespace", s.Name()).expect(0)
}

func (s deviceStory) check(file string, args ...string) outcome {
	s.Helper()
	return run(s.T, "anchor-verify", append([]string{
		"vstd", file, "--log-policy", s.log.file("policy"), "--namespace", s.Name(), "--hmac-keys", s.hmacKeys,
	}, args...)...)
}

// verify is check with the story's signer trusted.
func (s deviceStory) verify(file string, args ...string) outcome {
	s.Helper()
	return s.check(file, append(args, "--key="+s.signer.public)...)
}

func (s deviceStory) record(d *emulator.Device) string {
	return saved(s, "record.json", emulator.File(*d.Record()))
}

// lived returns a device that has run some workloads, where "reset" is a reset.
func lived(booted time.Time, steps ...string) *emulator.Device {
	d := emulator.New("e2e", "gpu-0", booted)
	for _, step := range steps {
		if step == "reset" {
			d.Reset("power cycle")
		} else {
			d.Run(step)
		}
	}
	return d
}

func TestDevicesAgainstTheLog(t *testing.T) {
	log, signer, other := serve(t, t.TempDir()), newRootSigner(t), newRootSigner(t)
	now := time.Now().Add(-time.Minute)
	fleet := emulator.Fleet("e2e", 500, now)
	hmacKeys := saved(t, "keys.json", emulator.KeyFile(fleet...))

	for name, story := range map[string]func(deviceStory){
		"deletion and rewriting": func(s deviceStory) {
			honest := s.record(lived(now, "a", "reset", "b", "c"))
			s.verify(honest).expect(3, "never anchored")
			s.anchor(signer, honest)
			s.verify(honest).expect(0, "the log holds nothing else for 1 device", "device was reset", "HMAC convinces only")
			s.check(honest).expect(3, "no submitter is trusted")

			truncated := s.record(lived(now, "a", "reset", "b"))
			s.verify(truncated).expect(1, "^FAIL: .*deleted.*epoch 1, sequence 6")
			s.verify(truncated, "--prefix").expect(3, "epoch 1, sequence 6")
			s.verify(s.record(lived(now, "a"))).expect(1, "^FAIL: .*deleted.*epoch 1, sequence 6")
			s.verify(s.record(lived(now, "a", "reset", "b", "reset"))).expect(1, "^FAIL: .*deleted.*epoch 1, sequence 6")
			s.verify(s.record(lived(now, "a", "reset", "b", "other")), "--prefix").expect(1, "^FAIL: .*rewritten.*epoch 1, sequence 6")
			s.verify(s.record(lived(now.Add(time.Second), "a", "b", "c"))).expect(1, "^FAIL: .*rewritten.*epoch 0, sequence 3")
			s.verify(s.record(lived(now, "a", "reset", "b", "c", "d"))).expect(3, "epoch 1, sequence 9 is not anchored")

			emptied := lived(now).Record()
			emptied.Events = nil
			s.verify(saved(s, "empty.json", emulator.File(*emptied))).expect(1, "^FAIL: .*deleted.*epoch 0, sequence 3")
			receipt := emulator.Receipt("r", lived(now))
			receipt.Records = nil
			receipt.CanonicalDigest = receipt.Digest().String()
			s.verify(saved(s, "bare.json", emulator.File(*receipt))).expect(1, "^FAIL: .*deleted.*epoch 0, sequence 3")
		},
		"a new key": func(s deviceStory) {
			honest, replaced := s.record(lived(now, "a")), s.record(lived(now, "b"))
			s.anchor(signer, honest)
			s.anchor(other, honest)
			s.verify(honest, "--key="+other.public).expect(0)
			s.verify(honest).expect(3, "neither trusted nor listed in ignored_keys")

			s.anchor(other, replaced)
			s.check(replaced, "--key="+other.public).expect(1, "epoch 0, sequence 3")
			s.verify(replaced).expect(1, "epoch 0, sequence 3")
		},
		"a new key with only new roots": func(s deviceStory) {
			replaced := s.record(lived(now, "b"))
			s.anchor(signer, s.record(lived(now, "a")))
			s.anchor(other, replaced)
			s.check(replaced, "--key="+other.public).expect(3, signer.public)
		},
		"keys tied to devices": func(s deviceStory) {
			file := s.record(lived(now, "a"))
			s.anchor(signer, file)
			for devices, status := range map[string]int{"[physical:gpu-0]": 0, `"physical:gpu-*"`: 0, "[physical:gpu-1, physical:gpu-]": 3} {
				s.check(file, "--trust", saved(s, "trust.yaml", []byte("root_keys: [{key: '"+signer.public+"', devices: "+devices+"}]"))).expect(status)
			}
		},
		"a reset's anchor is not in the log": func(s deviceStory) {
			device := lived(now, "a", "reset", "b")
			s.anchor(signer, saved(s, "head.jsonl", emulator.File(device.Anchor())))
			anchors := saved(s, "anchors.jsonl", emulator.File(device.Record().Anchors...))
			s.verify(s.record(device)).expect(3, "a reset names the anchor .* at epoch 0, sequence 3, which the log does not hold")
			s.verify(anchors).expect(3, "the file names the anchor")

			s.anchor(signer, anchors)
			s.verify(s.record(device)).expect(0, "position going back")
			s.verify(anchors).expect(0)
		},
		"delay counts for anchored events": func(s deviceStory) {
			device := lived(now.Add(-time.Hour), "old")
			device.Now = now
			device.Run("recent")
			s.anchor(signer, s.record(device))
			s.verify(s.record(device)).expect(0)

			s.anchor(signer, s.record(lived(now.Add(-time.Hour), "old")))
			s.verify(s.record(device), "--max-delay", "off").expect(0, "backfilled")
			s.verify(s.record(device)).expect(3, "max-delay")
		},
		"a fleet": func(s deviceStory) {
			receipt := saved(s, "receipt.json", emulator.File(*emulator.Receipt("r", fleet...)))
			s.anchor(signer, receipt)
			s.verify(receipt).expect(0, "for 500 of 500 devices")

			ahead := emulator.Fleet("e2e", 2, now)[1]
			ahead.Run("hidden")
			s.anchor(signer, s.record(ahead))
			s.verify(receipt).expect(1, "FAIL +device physical:gpu-1 .*epoch 0, sequence 6", "for 499 of 500 devices")
			s.verify(receipt, "--claim", "claim:gpu-1:complete_mediation").expect(1)
		},
	} {
		t.Run(name, func(t *testing.T) { story(deviceStory{t, log, signer, hmacKeys}) })
	}
}

// TestVSTDVectorsAgainstTheLog anchors what the reference's provider saw, and presents what its emulator wrote.
func TestVSTDVectorsAgainstTheLog(t *testing.T) {
	dir := sharedtest.Vectors(t, "vstd3")
	var cases []struct {
		ID, File, Anchors string
		Keys              map[string]string
		Owners            map[string]string `json:"key_owners"`
	}
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "cases.json")))(t), &cases); err != nil {
		t.Fatal(err)
	}
	wanted := map[string]int{
		"valid-record-against-log": 0, "valid-receipt-against-log": 0, "anchors-not-listed": 0,
		"truncated-behind-anchor": 1, "truncated-behind-anchor-receipt": 1, "last-epoch-deleted": 1,
		"reset-hides-tail": 1, "fork-against-log": 1, "replaced-against-log": 1,
	}
	log, signer := serve(t, t.TempDir()), newRootSigner(t)
	for _, c := range cases {
		status, ok := wanted[c.ID]
		if delete(wanted, c.ID); !ok {
			continue
		}
		t.Run(c.ID, func(t *testing.T) {
			keys := map[string]map[string]string{}
			for id, secret := range c.Keys {
				keys[id] = map[string]string{"hex": secret, "owner": c.Owners[id]}
			}
			s := deviceStory{t, log, signer, saved(t, "keys.json", must(json.Marshal(keys))(t))}
			file, anchors := filepath.Join(dir, c.File), filepath.Join(dir, c.Anchors)
			s.anchor(signer, anchors)
			if status == 0 {
				s.anchor(signer, file)
				s.verify(file, "--max-delay", "off").expect(0)
				return
			}
			var positions []string
			for _, anchor := range must(vstd.Parse(must(os.ReadFile(anchors))(t)))(t).Anchors {
				positions = append(positions, anchor.String())
			}
			s.verify(file, "--max-delay", "off").expect(1, "^FAIL: .*("+strings.Join(positions, "|")+`) \[entry`)
		})
	}
	if len(wanted) > 0 {
		t.Errorf("the vectors lack %v", wanted)
	}
}
