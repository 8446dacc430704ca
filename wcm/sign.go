package wcm

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
)

// A LeaseWriter signs the records of one lease in turn. It signs whatever order
// of events and times it is given, and a copy carries on independently, which
// is a fork. It is not safe for concurrent use.
type LeaseWriter struct {
	Key                                ed25519.PrivateKey
	WeightsHash, ManifestHash, LeaseID string

	sequence uint64
	previous [sha256.Size]byte
}

// Next signs the next record, and returns it as the SDK saves it, on one line
// with no line end. The detail is a JSON object, or empty for none.
func (w *LeaseWriter) Next(event Event, at time.Time, detail string) ([]byte, error) {
	details, err := canon.Parse([]byte(cmp.Or(detail, "{}")))
	if err != nil {
		return nil, fmt.Errorf("detail: %w", err)
	}
	previous := canon.NewNull()
	if w.sequence > 0 {
		previous = canon.NewString(Digest(w.previous))
	}
	signed, err := sign(w.Key, textMember("kind", recordKind), textMember("algorithm", algorithm), countMember("sequence", w.sequence),
		textMember("event", event.String()), textMember("occurred_at", formatTime(at)),
		textMember("weights_hash", w.WeightsHash), textMember("manifest_hash", w.ManifestHash), textMember("lease_id", w.LeaseID),
		previous.Named("previous_record_hash"), details.Named("detail"))
	if err != nil {
		return nil, err
	}
	record, err := ParseRecord(signed)
	if err != nil {
		return nil, err
	}
	w.sequence, w.previous = w.sequence+1, record.Hash
	return save(signed, recordMembers)
}

// SignSweep returns s, signed, as the SDK saves it. An empty algorithm is [FullRange].
func SignSweep(key ed25519.PrivateKey, s Sweep) ([]byte, error) {
	signed, err := sign(key, textMember("challenge_nonce", s.Nonce), textMember("algorithm", cmp.Or(s.Algorithm, FullRange)),
		countMember("range_start", s.Range.Start), countMember("range_length", s.Range.Length), countMember("page_size", s.PageSize),
		countMember("pages_written", s.PagesWritten), countMember("pages_read", s.PagesRead),
		canon.NewBool(s.Aliased).Named("aliasing_detected"), textMember("readback_hash", s.ReadbackHash))
	if err == nil {
		_, err = ParseSweep(signed)
	}
	if err != nil {
		return nil, err
	}
	return save(signed, sweepMembers)
}

// SignRenewal returns r, signed, as the SDK saves it.
func SignRenewal(key ed25519.PrivateKey, r Renewal) ([]byte, error) {
	gates := canon.NewArray()
	for _, gate := range r.Gates {
		detail := canon.NewNull()
		if gate.Detail != "" {
			detail = canon.NewString(gate.Detail)
		}
		gates.Items = append(gates.Items, canon.NewObject(textMember("name", gate.Name), canon.NewBool(gate.Passed).Named("passed"), detail.Named("detail")))
	}
	evidenceExpiry := canon.NewNull()
	if !r.EvidenceExpiresAt.IsZero() {
		evidenceExpiry = canon.NewString(formatTime(r.EvidenceExpiresAt))
	}
	signed, err := sign(key, textMember("kind", renewalKind), textMember("algorithm", algorithm), canon.NewBool(r.Renewed).Named("renewed"),
		textMember("weights_hash", r.WeightsHash), textMember("manifest_hash", r.ManifestHash),
		textMember("challenge_nonce_hash", r.NonceHash), textMember("evidence_hash", r.EvidenceHash),
		textMember("issued_at", formatTime(r.IssuedAt)), textMember("expires_at", formatTime(r.ExpiresAt)),
		evidenceExpiry.Named("evidence_expires_at"), gates.Named("checks"))
	if err != nil {
		return nil, err
	}
	return save(signed, renewalMembers)
}

// AsSaved rewrites the canonical bytes of a record or sweep as the SDK saves
// it: one line of ASCII, in the SDK's member order, with its null members.
func AsSaved(canonical []byte) (saved []byte, err error) {
	raw, err := canon.One(canonical)
	if err != nil {
		return nil, err
	}
	err = raw.Lend(func(v canon.Value) (err error) {
		members := recordMembers
		if Recognize(v) == SweepShape {
			members = sweepMembers
		}
		if err := read(v, members).err; err != nil {
			return fmt.Errorf("not a runtime record or a sweep: %w", err)
		}
		saved, err = save(v, members)
		return err
	})
	return saved, err
}

func textMember(name, text string) canon.Value { return canon.NewString(text).Named(name) }

func countMember(name string, n uint64) canon.Value { return canon.NewUint(n).Named(name) }

func sign(key ed25519.PrivateKey, members ...canon.Value) (canon.Value, error) {
	if len(key) != ed25519.PrivateKeySize {
		return canon.Value{}, fmt.Errorf("the private key has %d bytes, want %d", len(key), ed25519.PrivateKeySize)
	}
	object := canon.NewObject(append(members, textMember(keyMember, edsig.Public(key).String()))...)
	preimage, err := canon.WCM.Append(make([]byte, 0, 704), object)
	return object.With(signatureMember, canon.NewString(edsig.Sign(key, preimage).String())), err
}

func save(object canon.Value, order []string) ([]byte, error) {
	ordered := canon.Value{Kind: canon.Object, Items: make([]canon.Value, len(order))}
	for i, name := range order {
		if ordered.Items[i] = object.Get(name); ordered.Items[i].Kind == canon.Absent {
			ordered.Items[i] = canon.NewNull().Named(name)
		}
	}
	return canon.TRACE.Append(make([]byte, 0, 704), ordered) // Like Python's json: ASCII, with nulls kept.
}
