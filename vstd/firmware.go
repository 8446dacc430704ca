package vstd

import (
	"fmt"
	"slices"
)

// A Measurement is the digest of one component, as a device measured it.
type Measurement struct {
	Component  string `vstd:"component"`
	Digest     Digest `vstd:"digest"`
	Algorithm  string `vstd:"algorithm"`
	Version    string `vstd:"version"`
	Comparison State  `vstd:"comparison?NOT_VERIFIED"`
}

// Firmware is a measurement with the value that the device expected.
type Firmware struct {
	Measurement
	Reference OptionalDigest `vstd:"reference_value_digest?"`
}

// A FirmwarePolicy is what the verifier accepts, by component.
type FirmwarePolicy map[string]FirmwareRule

// A FirmwareRule judges every verified measurement of one component.
type FirmwareRule struct {
	// Digests, unless empty, are the only ones allowed. A device may change between them.
	Digests []Digest
	// Withdrawn versions are refused whatever their digest.
	Withdrawn []string
}

func (f *Firmware) String() string {
	return fmt.Sprintf("firmware %.100q version %.64q", f.Component, f.Version)
}

func (rule FirmwareRule) objection(f *Firmware) string {
	switch {
	case slices.Contains(rule.Withdrawn, f.Version):
		return f.String() + " is withdrawn"
	case len(rule.Digests) > 0 && !slices.Contains(rule.Digests, f.Digest):
		return fmt.Sprintf("%s has the digest %s, which is not a reference digest", f, f.Digest)
	}
	return ""
}

func (r *receiptChecker) checkFirmware() {
	latest := map[pair]*Firmware{} // By subject and component.
	for _, a := range r.attestations {
		for i := range a.Firmware {
			f := &a.Firmware[i]
			if f.Comparison == "FAILED" || f.Reference != "" && !f.Reference.is(f.Digest) {
				a.badFirmware = f.String() + " misses the device's own reference value"
			}
			if a.judgement != verified {
				continue
			}
			rule, component := r.Firmware[f.Component], pair{a.SubjectID, f.Component}
			if objection := rule.objection(f); objection != "" {
				a.badFirmware = objection
				r.fail(S9, "on %.100q, %s", a.SubjectID, objection)
			} else if before := latest[component]; before != nil && before.Digest != f.Digest && len(rule.Digests) == 0 {
				r.warn(S9, "on %.100q, %s changed to version %.64q, and no firmware policy gives reference digests for it", a.SubjectID, before, f.Version)
			}
			latest[component] = f
		}
	}
}
