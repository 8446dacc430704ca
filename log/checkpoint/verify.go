package checkpoint

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// MaxClockSkew is how far a witness's clock may run ahead of the verifier's.
const MaxClockSkew = 30 * time.Second

// Besides ErrMalformed, verifying a checkpoint fails in these ways. Only
// ErrNoQuorum means that evidence is lacking; the others mean that it is wrong.
var (
	ErrOrigin    = errors.New("the checkpoint is from another log")
	ErrSignature = errors.New("the checkpoint is not validly signed")
	ErrNoQuorum  = errors.New("the checkpoint is short of its witness quorum")
)

// Verified is a checkpoint that a trusted log signed.
type Verified struct {
	Checkpoint
	Note         []byte // As it was given.
	Cosignatures []Cosignature
	// WitnessedAt is the latest time at or after which a whole quorum cosigned:
	// the log had shown them nothing newer by then. It is zero under `quorum none`.
	WitnessedAt time.Time
}

// A Cosignature is a verified statement by one of the policy's witnesses.
type Cosignature struct {
	Witness
	Time time.Time
}

// Verify checks that one of the policy's logs signed a checkpoint and that a
// quorum cosigned it. Signatures by unknown keys are ignored, and a false one by
// a known key is an error. With ErrNoQuorum the result is filled in, less
// WitnessedAt: the log did sign it.
func (p *Policy) Verify(signed []byte) (Verified, error) { return p.verify(signed, math.MaxInt64) }

// VerifyAt is Verify, but does not count cosignatures dated more than MaxClockSkew after now.
func (p *Policy) VerifyAt(signed []byte, now time.Time) (Verified, error) {
	return p.verify(signed, now.Add(MaxClockSkew).Unix())
}

func (p *Policy) verify(signed []byte, latest int64) (Verified, error) {
	n, err := p.VerifyLog(signed)
	if err != nil {
		return Verified{}, err
	}
	if n.Size == 0 && n.Root != EmptyRoot() {
		return Verified{}, malformed("checkpoint", "its size is 0, but its root is not the empty tree's")
	}
	v := Verified{Checkpoint: n.Checkpoint, Note: signed}
	times, future := slices.Repeat([]int64{absent}, len(p.Witnesses)), ""
	for i, witness := range p.Witnesses {
		for _, signature := range n.Signatures {
			if !witness.Key.Matches(signature) {
				continue
			}
			if unix, ok := witness.Key.Verify(n, signature); !ok {
				return Verified{}, fmt.Errorf("%w: the cosignature of witness %q is false", ErrSignature, witness.Name)
			} else if unix > latest {
				future = fmt.Sprintf("; that of %q is dated %s, in the future", witness.Name, unixTime(unix).Format(time.RFC3339))
			} else {
				times[i] = max(times[i], unix)
			}
		}
		if times[i] != absent {
			v.Cosignatures = append(v.Cosignatures, Cosignature{witness, unixTime(times[i])})
		}
	}
	if p.quorum != nil {
		met := p.quorum.metAt(times)
		if met == absent {
			return v, fmt.Errorf("%w: it has %d of the policy's %d cosignatures%s", ErrNoQuorum, len(v.Cosignatures), len(p.Witnesses), future)
		}
		v.WitnessedAt = unixTime(met)
	}
	return v, nil
}

// VerifyLog checks only the log's signature, and returns the note with all its signatures.
func (p *Policy) VerifyLog(signed []byte) (Note, error) {
	n, err := ParseUnverified(signed)
	if err == nil {
		_, err = n.LogSignatures(p.Logs)
	}
	if err != nil {
		return Note{}, err
	}
	return n, nil
}

// LogSignatures verifies and returns the signatures by keys that are trusted for
// the note's origin, one for each key. There must be one, and none may be false.
func (n Note) LogSignatures(logs []Log) (verified []Signature, err error) {
	known := false
	for _, log := range logs {
		if log.Origin != n.Origin {
			continue
		}
		known = true
		for _, signature := range n.Signatures {
			if !log.Key.Matches(signature) {
				continue
			}
			if _, ok := log.Key.Verify(n, signature); !ok {
				return nil, fmt.Errorf("%w: the log's signature is false", ErrSignature)
			}
			if !slices.ContainsFunc(verified, log.Key.Matches) {
				verified = append(verified, signature)
			}
		}
	}
	if !known {
		return nil, fmt.Errorf("%w: no key is trusted for the origin %.100q", ErrOrigin, n.Origin)
	}
	if verified == nil {
		return nil, fmt.Errorf("%w: it has no signature by the key trusted for %.100q", ErrSignature, n.Origin)
	}
	return verified, nil
}
