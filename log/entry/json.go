package entry

import (
	"encoding/json"
	"time"

	"github.com/anchord/anchord/internal/edsig"
)

// MarshalJSON writes the entry as GET /v1/entries/{index} shows it: the leaf's
// bytes, and the members that its kind has.
func (l Logged) MarshalJSON() ([]byte, error) {
	shown := struct {
		Index       uint64          `json:"index"`
		Kind        string          `json:"kind"`
		LoggedAt    time.Time       `json:"logged_at"`
		Signer      edsig.PublicKey `json:"signer,omitzero"`
		Stream      Hash            `json:"stream,omitzero"`
		Object      Hash            `json:"object,omitzero"`
		Epoch       *uint64         `json:"epoch,omitzero"`
		Sequence    *uint64         `json:"sequence,omitzero"`
		Event       string          `json:"event,omitzero"`
		OccurredAt  string          `json:"occurred_at,omitzero"`
		Cadence     time.Duration   `json:"cadence_seconds,omitzero"`
		Previous    Digest          `json:"previous,omitzero"`
		Weights     Digest          `json:"weights,omitzero"`
		Manifest    Digest          `json:"manifest,omitzero"`
		Pages       *uint64         `json:"pages,omitzero"`
		Aliased     *bool           `json:"aliased,omitzero"`
		Incomplete  *bool           `json:"incomplete,omitzero"`
		Readback    Digest          `json:"readback,omitzero"`
		RollingRoot *Hash           `json:"rolling_root,omitzero"`
		MapRoot     *Hash           `json:"map_root,omitzero"`
		Checkpoint  string          `json:"checkpoint,omitzero"`
		Leaf        []byte          `json:"leaf"`
	}{
		Index: l.Index, Kind: l.Kind.String(), LoggedAt: l.LoggedAt, Signer: l.Signer, Stream: l.Stream, Object: l.Object,
		Cadence: l.Cadence / time.Second, Previous: l.Previous, Weights: l.Weights, Manifest: l.Manifest,
		Readback: l.Readback, Checkpoint: string(l.Checkpoint), Leaf: l.Marshal(),
	}
	switch l.Kind {
	case Record:
		// Formatted here, since a signer's offset can put its year beyond what time.Time marshals.
		shown.Sequence, shown.Event, shown.OccurredAt = &l.Position.Sequence, l.Event.String(), l.OccurredAt.Format(time.RFC3339Nano)
	case Sweep:
		shown.Pages, shown.Aliased, shown.Incomplete = &l.Pages, &l.Aliased, &l.Incomplete
	case Root:
		shown.Epoch, shown.Sequence, shown.RollingRoot = &l.Position.Epoch, &l.Position.Sequence, &l.RollingRoot
	case Seal:
		shown.MapRoot = &l.MapRoot
	}
	return json.Marshal(shown)
}
