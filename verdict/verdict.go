// Package verdict holds the four outcomes that every check ends in, and the
// report that collects checks into one outcome.
package verdict

import "fmt"

// A Verdict is the outcome of a check. The zero value is Unknown, so a check
// that was never run cannot pass.
type Verdict uint8

const (
	// Unknown means that evidence, a key, a witness or the log is missing, unreachable or stale.
	Unknown Verdict = iota
	// Pass means proved.
	Pass
	// Fail means that the evidence contradicts itself, the log or a rule.
	Fail
	// Unsupported means that the mechanism says it cannot provide this.
	Unsupported
)

var meanings = [...]struct {
	name       string
	rank, exit int
}{
	Pass:        {"PASS", 0, 0},
	Unsupported: {"UNSUPPORTED", 1, 4},
	Unknown:     {"UNKNOWN", 2, 3},
	Fail:        {"FAIL", 3, 1},
}

func (v Verdict) String() string { return meanings[v].name }

// ExitStatus is the status with which anchor-verify reports v.
func (v Verdict) ExitStatus() int { return meanings[v].exit }

// Worst returns the graver verdict: FAIL, then UNKNOWN, UNSUPPORTED and PASS.
func Worst(a, b Verdict) Verdict {
	if meanings[b].rank > meanings[a].rank {
		return b
	}
	return a
}

// MarshalText writes the verdict's name.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a verdict's name.
func (v *Verdict) UnmarshalText(text []byte) error {
	for each, meaning := range meanings {
		if meaning.name == string(text) {
			*v = Verdict(each)
			return nil
		}
	}
	return fmt.Errorf("%q is not PASS, FAIL, UNKNOWN or UNSUPPORTED", text)
}
