package wcm

import (
	"errors"
	"strings"

	"github.com/anchord/anchord/internal/canon"
)

// A Shape is a kind of JSON object that WCM's tools save.
type Shape uint8

// The shapes. A receipt wraps records, and an evidence object may wrap a sweep.
const (
	NotWCM Shape = iota
	RecordShape
	SweepShape
	RenewalShape
	ReceiptShape
	EvidenceShape
	ManifestShape
	QuoteShape
)

func (s Shape) String() string {
	return [...]string{
		"not WCM evidence", "a runtime record", "a memory sweep", "a renewal decision",
		"a protected-runtime receipt", "an evidence object", "a manifest", "a CPU quote",
	}[s]
}

// Recognize says what v claims to be. It is loose, so that the parser can name what is wrong.
func Recognize(v canon.Value) Shape {
	has := func(name string) bool { return v.Get(name).Kind != canon.Absent }
	switch kind := v.Get("kind").Text; {
	case strings.HasPrefix(kind, "wcm-runtime-record/"):
		return RecordShape
	case strings.HasPrefix(kind, "wcm-renewal/"):
		return RenewalShape
	case has("lease_id") && has("event"):
		return RecordShape
	case has("challenge_nonce") && (has("aliasing_detected") || has("readback_hash")):
		return SweepShape
	case has("custody_chain"):
		return ReceiptShape
	case v.Get("cpu").Kind == canon.Object || has("memory_fingerprint"):
		return EvidenceShape
	case has("release_policy"):
		return ManifestShape
	case has("nonce_echo") && has("serving_image_measurement"):
		return QuoteShape
	default:
		return NotWCM
	}
}

// Unwrap returns the signed objects that v is or holds, and their shape: a
// receipt gives records, and an evidence object its sweep. Anything else is
// returned as it is. Nothing else in a wrapper is signed.
func Unwrap(v canon.Value) (Shape, []canon.Value, error) {
	switch shape := Recognize(v); shape {
	case ReceiptShape:
		records := v.Get("custody_chain").Get("records")
		if records.Kind != canon.Array || len(records.Items) == 0 {
			return RecordShape, nil, errors.New("the receipt has no records in custody_chain.records")
		}
		return RecordShape, records.Items, nil
	case EvidenceShape:
		sweep := v.Get("memory_fingerprint")
		if sweep.Kind != canon.Object {
			return SweepShape, nil, errors.New("the evidence object has no sweep in memory_fingerprint")
		}
		return SweepShape, []canon.Value{sweep}, nil
	default:
		return shape, []canon.Value{v}, nil
	}
}
