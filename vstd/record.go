package vstd

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
)

// A Record is the continuity record of one device: its whole history of events.
type Record struct {
	Device  string   `vstd:"device_identity_id"`
	Events  []Event  `vstd:"events"`
	Resets  []Reset  `vstd:"reset_epochs"`
	Anchors []Anchor `vstd:"anchors"`
}

// A Reset declares an epoch and ties it to the one before.
type Reset struct {
	Device     string         `vstd:"device_identity_id"`
	Epoch      Epoch          `vstd:"epoch"`
	BootID     string         `vstd:"boot_id"`
	Reason     string         `vstd:"reason"`
	PriorEpoch *Epoch         `vstd:"prior_epoch"`
	PriorRoot  OptionalDigest `vstd:"prior_rolling_root"`
	AnchorID   string         `vstd:"external_anchor_id"`
}

// An Event is one link of an epoch's chain.
type Event struct {
	Position
	ID            string    `vstd:"event_id"`
	Type          EventType `vstd:"event_type"`
	Device        string    `vstd:"device_identity_id"`
	PartitionID   string    `vstd:"partition_id"`
	ExecutionID   string    `vstd:"execution_id"`
	Timestamp     Timestamp `vstd:"timestamp"`
	PayloadDigest Digest    `vstd:"event_payload_digest"`
	PreviousRoot  Digest    `vstd:"previous_root"`
	RollingRoot   Digest    `vstd:"rolling_root"`
	Signature     *Envelope `vstd:"signature?"`
}

// An Anchor says that a provider saw a root. Its signature covers the root alone.
type Anchor struct {
	Position
	ID          string    `vstd:"anchor_id"`
	Device      string    `vstd:"device_identity_id"`
	RollingRoot Digest    `vstd:"rolling_root"`
	AnchoredAt  Timestamp `vstd:"anchored_at"`
	ProviderID  string    `vstd:"provider_id"`
	Signature   Envelope  `vstd:"signature"`
}

func (e *Event) place() place  { return place{"the event", e.Device, e.Position} }
func (a *Anchor) place() place { return place{"the anchor", a.Device, a.Position} }

// GenesisRoot is the previous root of the epoch's first event.
func (r *Reset) GenesisRoot() Digest {
	return digestOf(&struct {
		*Reset
		Domain string `vstd:"domain"`
	}{r, "VSTD3-CONTINUITY-1:GENESIS"}, "reason")
}

// ComputeRoot returns the rolling root that the event's members give. It is
// spelt out by hand because it runs once for every event.
func (e *Event) ComputeRoot() Digest {
	b := make([]byte, 0, 640)
	b = appendString(append(b, `{"device_identity_id":`...), e.Device)
	b = append(append(b, `,"domain":"VSTD3-CONTINUITY-1:EVENT","epoch":`...), e.Epoch...)
	b = hex.AppendEncode(append(b, `,"event_payload_digest":"`...), e.PayloadDigest[:])
	b = appendString(append(b, `","event_type":`...), string(e.Type))
	b = appendString(append(b, `,"execution_id":`...), e.ExecutionID)
	b = appendString(append(b, `,"partition_id":`...), e.PartitionID)
	b = hex.AppendEncode(append(b, `,"previous_root":"`...), e.PreviousRoot[:])
	b = strconv.AppendUint(append(b, `","sequence":`...), e.Sequence, 10)
	b = appendString(append(b, `,"timestamp":`...), string(e.Timestamp))
	return sha256.Sum256(append(b, '}'))
}

// A Timeline is a record's events in order of position.
type Timeline []*Event

// Timeline orders the record's events, which an honest record has done already.
func (r *Record) Timeline() Timeline {
	events := make(Timeline, len(r.Events))
	for i := range events {
		events[i] = &r.Events[i]
	}
	slices.SortFunc(events, func(a, b *Event) int { return a.Compare(b.Position) })
	return events
}

// At returns the event at a position, or nil.
func (t Timeline) At(p Position) *Event {
	if i, found := slices.BinarySearchFunc(t, p, (*Event).Compare); found {
		return t[i]
	}
	return nil
}

// EndsEpoch reports whether the i-th event is the last of its epoch.
func (t Timeline) EndsEpoch(i int) bool { return i == len(t)-1 || t[i+1].Epoch != t[i].Epoch }

func (t Timeline) endsBefore(p Position) bool { return len(t) == 0 || t[len(t)-1].Compare(p) < 0 }
