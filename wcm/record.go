package wcm

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/anchord/anchord/internal/canon"
)

const recordKind = "wcm-runtime-record/v1"

// In the order in which the SDK saves them.
var recordMembers = []string{
	"kind", "algorithm", "sequence", "event", "occurred_at", "weights_hash", "manifest_hash",
	"lease_id", "previous_record_hash", "detail", keyMember, signatureMember,
}

// A Record is one signed event of a lease. Its Hash is WCM's record hash.
type Record struct {
	Signed
	Sequence   uint64
	Event      Event
	OccurredAt time.Time
	// These are digests and an id by custom, but the SDK signs any text.
	WeightsHash, ManifestHash, LeaseID string
	// PreviousHash is the record hash of the record before, if HasPrevious.
	PreviousHash string
	HasPrevious  bool
	// Cadence is what a lease_started record states, in whole seconds; otherwise zero.
	Cadence time.Duration
	// Detail is the record's free-form object.
	Detail canon.Value
}

// ParseRecord checks a runtime record's shape. It does not check the signature.
func ParseRecord(v canon.Value) (*Record, error) {
	return new(Record).parse(v) // Short enough to inline, so that the record can stay on the caller's stack.
}

func (r *Record) parse(v canon.Value) (*Record, error) {
	in := read(v, recordMembers)
	in.constant("kind", recordKind)
	in.constant("algorithm", algorithm)
	*r = Record{
		Sequence:     in.count("sequence"),
		OccurredAt:   in.time("occurred_at"),
		WeightsHash:  in.text("weights_hash"),
		ManifestHash: in.text("manifest_hash"),
		LeaseID:      in.text("lease_id"),
		HasPrevious:  in.has("previous_record_hash"),
		Detail:       *in.member("detail", canon.Object),
	}
	if r.HasPrevious {
		r.PreviousHash = in.text("previous_record_hash")
	}
	event := in.text("event")
	if r.Event = Event(slices.Index(eventNames[:], event)); !r.Event.Valid() {
		in.check("event", fmt.Errorf("%.64q is not a known event", event))
	}
	if err := in.signed(&r.Signed); err != nil {
		return nil, err
	}
	if r.Event == LeaseStarted {
		r.Cadence = statedCadence(r.Detail)
	}
	return r, nil
}

// statedCadence reads a number by value, since 60 and 60.0 are the same signed bytes.
func statedCadence(detail canon.Value) time.Duration {
	if number := detail.Get("cadence_seconds"); number.Kind == canon.Number {
		if seconds, _ := strconv.ParseFloat(number.Text, 64); seconds > 0 {
			return cadenceOf(math.Ceil(seconds))
		}
	}
	cadence, _ := ParseCadence(detail.Get("cadence").Text) // The detail is free-form: other text states none.
	return cadence
}

// LinksTo reports whether r names the record with this hash as the one before it.
func (r *Record) LinksTo(previous [sha256.Size]byte) bool {
	var buffer [len(digestPrefix) + 2*sha256.Size]byte
	return r.PreviousHash == string(hex.AppendEncode(append(buffer[:0], digestPrefix...), previous[:]))
}

// NonceHash is how a renewal decision names the challenge that it answers.
func NonceHash(nonce string) string { return Digest(sha256.Sum256([]byte(nonce))) }

// LeaseID is the id that, by custom, a lease takes from the nonce of its key release.
func LeaseID(nonce string) string { return NonceHash(nonce)[len(digestPrefix):][:32] }
