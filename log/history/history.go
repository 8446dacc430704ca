// Package history proves what a log holds for a stream, signer or model, and that
// it holds nothing else. It does no I/O. docs/history-format.md specifies it.
//
// The log keeps a [Map] from each [Key] to the list of its entries, and commits
// to the map's root in a seal, which is a leaf of the log. A [History] answers a
// [Query] under one seal. A client gathers one with [Collector.Collect] or reads a
// saved one with [Parse]; [History.Verify] then hands out what it proves.
package history

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"
)

// Version is that of the history document.
const Version = 1

// Limits of one request and its answer. A merged history may be larger.
const (
	MaxKeys         = 64       // Keys in a query.
	MaxLists        = 512      // Lists in an answer, counting those that the keys lead to.
	MaxEntries      = 4096     // Entries in an answer.
	MaxOtherSeals   = 16       // Seals beside the one answered under.
	MaxResponseSize = 16 << 20 // Bytes of an answer.
)

// A History is a log's answer to a lookup. Nothing in it is verified.
type History struct {
	Version int `json:"version"`
	// Checkpoint is the outer checkpoint, a signed note.
	Checkpoint string `json:"checkpoint"`
	// Seal may be nil if the log is empty.
	Seal *Included `json:"seal,omitzero"`
	// Consistency leads from the seal's checkpoint to the outer one.
	Consistency []tlog.Hash `json:"consistency,omitempty"`
	// OtherSeals are the other leaves between the two checkpoints, if all are seals.
	OtherSeals []Included `json:"other_seals,omitempty"`
	Lists      []List     `json:"lists"`
}

// Included is a leaf with its inclusion proof under the outer checkpoint.
type Included struct {
	Index uint64      `json:"index"`
	Leaf  []byte      `json:"leaf"`
	Proof []tlog.Hash `json:"proof"`
}

// A List is a run of one key's entries, in log order. With a proof, the run ends
// at the list's newest entry. Without, it is a page of earlier entries.
type List struct {
	Key     Key       `json:"key"`
	Proof   *MapProof `json:"proof,omitzero"`
	Entries []Item    `json:"entries"`
}

// An Item is a leaf with its index in the log.
type Item struct {
	Index uint64 `json:"index"`
	Leaf  []byte `json:"leaf"`
}

// lacking returns how many entries must still be fetched.
func (l *List) lacking() uint64 {
	if l.Proof == nil {
		return 0
	}
	count := l.Proof.CountOf(l.Key)
	return count - min(count, uint64(len(l.Entries)))
}

// ErrMalformed means that a document is not a history at all.
var ErrMalformed = errors.New("not a history")

// Parse reads a history and verifies nothing. Its errors wrap ErrMalformed or ErrNewerFormat.
func Parse(data []byte) (*History, error) {
	// A history is mostly hashes. A run of empty elements would take fifty times its size in memory.
	if bytes.Count(data, []byte(",")) > 4096+len(data)/16 {
		return nil, fmt.Errorf("%w: it has too many values for its size", ErrMalformed)
	}
	var h History
	err := json.Unmarshal(data, &h)
	if err != nil { // A newer format may give the other members other types.
		var header struct {
			Version int `json:"version"`
		}
		if json.Unmarshal(data, &header) != nil || header.Version <= Version {
			return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		h.Version = header.Version
	}
	if err := h.checkVersion(); err != nil {
		return nil, err
	}
	return &h, nil
}

func (h *History) checkVersion() error {
	if h.Version > Version {
		return fmt.Errorf("history of version %d: %w", h.Version, ErrNewerFormat)
	} else if h.Version != Version {
		return fmt.Errorf("%w: it has no version", ErrMalformed)
	}
	return nil
}

// Marshal writes the history as one line of JSON.
func (h *History) Marshal() ([]byte, error) {
	data, err := json.Marshal(h)
	return append(data, '\n'), err
}

// ErrOtherSeal means that two answers cannot be merged.
var ErrOtherSeal = errors.New("the answer is under another seal")

func (h *History) sameSeal(other *History) bool {
	if h.Seal == nil || other.Seal == nil {
		return h.Seal == other.Seal
	}
	return h.Seal.Index == other.Seal.Index && bytes.Equal(h.Seal.Leaf, other.Seal.Leaf)
}

// Merge adds the lists and pages of another answer under the same seal, and keeps
// h's checkpoint. A page must come after the run that it leads up to.
func (h *History) Merge(other *History) error {
	if !h.sameSeal(other) {
		return ErrOtherSeal
	}
	h.mergeLists(h.places(), other.Lists)
	return nil
}

func (h *History) places() map[Key]int {
	places := make(map[Key]int, len(h.Lists))
	for i, list := range h.Lists {
		if list.Proof != nil {
			places[list.Key] = i
		}
	}
	return places
}

func (h *History) mergeLists(places map[Key]int, lists []List) {
	for _, list := range lists {
		if i, known := places[list.Key]; known {
			own := &h.Lists[i]
			if earlier := entriesBefore(list.Entries, own.Entries); len(earlier) > 0 {
				own.Entries = slices.Concat(earlier, own.Entries)
			}
		} else if list.Proof != nil {
			places[list.Key] = len(h.Lists)
			h.Lists = append(h.Lists, list)
		}
	}
}

// entriesBefore returns the part of page that precedes run.
func entriesBefore(page, run []Item) []Item {
	for len(page) > 0 && len(run) > 0 && page[len(page)-1].Index >= run[0].Index {
		page = page[:len(page)-1]
	}
	return page
}
