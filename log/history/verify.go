package history

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/parallel"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"golang.org/x/mod/sumdb/tlog"
)

// Of the errors of Verify and Proved.List, only ErrInvalid is a FAIL. These others,
// ErrMalformed and checkpoint.ErrNoQuorum are UNKNOWN.
var (
	// ErrInvalid means that a signature or proof is false: the log's fault, or the carrier's.
	ErrInvalid = errors.New("the log's history does not verify")
	// ErrNotAnswered means that a history lacks a list, or part of it.
	ErrNotAnswered = errors.New("the history does not hold the whole list")
	// ErrNewerFormat is entry.ErrNewerFormat.
	ErrNewerFormat = entry.ErrNewerFormat
)

// Proved is what a history proves.
type Proved struct {
	// Outer is the checkpoint that covers the seal.
	Outer checkpoint.Verified
	// Sealed is the checkpoint in the seal. The lists are complete up to its size.
	Sealed checkpoint.Verified
	// Seal is nil only if the log is empty; Sealed is then Outer.
	Seal *entry.Logged
	// AsOf is when the lists were still complete, on a quorum's word. It is zero under `quorum none`.
	AsOf time.Time

	keys    []Key
	lists   map[Key][]entry.Logged
	partial map[Key]uint64 // The proved lengths of lists that are not whole.
	begun   map[Key]bool   // The pairs that whole stream lists name.
}

// List returns all of a key's entries in log order; none is proved absence.
// Otherwise the error wraps ErrNotAnswered.
func (p *Proved) List(key Key) ([]entry.Logged, error) {
	if list, ok := p.lists[key]; ok || p.Sealed.Size == 0 {
		return list, nil
	}
	if count, ok := p.partial[key]; ok {
		return nil, fmt.Errorf("%w of %s, which has %d entries", ErrNotAnswered, key, count)
	}
	// A whole stream list shows that no other signer has entries there.
	if _, ok := p.lists[StreamKey(key.Stream)]; ok && key.Kind == Pair && !p.begun[PairKey(key.Stream, key.Signer)] {
		return nil, nil
	}
	return nil, fmt.Errorf("%w of %s", ErrNotAnswered, key)
}

// Keys returns the keys whose lists the history holds whole, or proves absent.
func (p *Proved) Keys() []Key { return p.keys }

// Verify checks a history against a policy. Cosignatures dated well after now do
// not count; the caller judges the age of AsOf. A false proof outranks a missing quorum.
func (h *History) Verify(policy *checkpoint.Policy, now time.Time) (*Proved, error) {
	if err := h.checkVersion(); err != nil {
		return nil, err
	}
	p := &Proved{lists: make(map[Key][]entry.Logged, len(h.Lists)), partial: map[Key]uint64{}, begun: map[Key]bool{}}
	var short error
	err := p.verifySeal(h, func(name string, note []byte) (checkpoint.Verified, error) {
		verified, err := policy.VerifyAt(note, now)
		if err != nil {
			err = fmt.Errorf("the %s checkpoint: %w", name, err)
		}
		if errors.Is(err, checkpoint.ErrNoQuorum) {
			short, err = err, nil
		}
		return verified, err
	})
	if err == nil && p.Seal != nil {
		err = p.verifyLists(h.Lists)
	}
	switch {
	case errors.Is(err, ErrNewerFormat):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	case short != nil:
		return nil, short
	}
	return p, nil
}

func (p *Proved) verifySeal(h *History, verifyNote func(name string, note []byte) (checkpoint.Verified, error)) (err error) {
	if p.Outer, err = verifyNote("outer", []byte(h.Checkpoint)); err != nil {
		return err
	}
	if h.Seal == nil {
		if p.Outer.Size != 0 || p.Outer.Root != checkpoint.EmptyRoot() {
			return errors.New("it has no seal, and the log is not empty")
		}
		p.Sealed, p.AsOf = p.Outer, p.Outer.WitnessedAt
		return nil
	}
	seal, err := p.includedSeal(h.Seal)
	if err != nil {
		return err
	}
	p.Seal = &entry.Logged{Index: h.Seal.Index, Leaf: seal}
	if p.Sealed, err = verifyNote("sealed", seal.Checkpoint); err != nil {
		return err
	}
	if p.Sealed.Origin != p.Outer.Origin || p.Sealed.Size > p.Seal.Index {
		return fmt.Errorf("the seal at %d holds a checkpoint that is not an earlier one of this log", p.Seal.Index)
	}
	if err := p.Outer.VerifyConsistency(p.Sealed.Checkpoint, h.Consistency); err != nil {
		return fmt.Errorf("from the sealed checkpoint to the outer one: %w", err)
	}
	between := map[uint64]bool{p.Seal.Index: true}
	for _, other := range h.OtherSeals {
		if _, err := p.includedSeal(&other); err != nil {
			return err
		}
		if other.Index >= p.Sealed.Size {
			between[other.Index] = true
		}
	}
	p.AsOf = p.Sealed.WitnessedAt
	if uint64(len(between)) == p.Outer.Size-p.Sealed.Size && p.Outer.WitnessedAt.After(p.AsOf) {
		p.AsOf = p.Outer.WitnessedAt
	}
	return nil
}

func (p *Proved) includedSeal(in *Included) (leaf entry.Leaf, err error) {
	if err = p.Outer.VerifyInclusion(in.Index, tlog.RecordHash(in.Leaf), in.Proof); err == nil {
		leaf, err = entry.Parse(in.Leaf)
	}
	if err == nil && leaf.Kind != entry.Seal {
		err = fmt.Errorf("it is a %s", leaf.Kind)
	}
	if err != nil {
		return leaf, fmt.Errorf("the seal at %d: %w", in.Index, err)
	}
	return leaf, nil
}

func (p *Proved) verifyLists(lists []List) error {
	entries, errs := make([][]entry.Logged, len(lists)), make([]error, len(lists))
	parallel.For(len(lists), func(i int) { entries[i], errs[i] = p.verifyList(&lists[i]) })
	for i := range lists {
		if errs[i] != nil {
			return fmt.Errorf("the list of %s: %w", lists[i].Key, errs[i])
		}
		p.keep(&lists[i], entries[i])
	}
	return p.crossCheck()
}

// verifyList checks what a list claims, and returns its entries if it is whole.
func (p *Proved) verifyList(list *List) ([]entry.Logged, error) {
	if list.Proof == nil {
		return nil, nil
	}
	if err := list.Proof.verify(list.Key.ID(), p.Seal.MapRoot); err != nil || list.lacking() > 0 {
		return nil, err
	}
	var root entry.Hash
	for _, item := range list.Entries {
		leafHash := tlog.RecordHash(item.Leaf)
		root = extendList(&root, item.Index, &leafHash)
	}
	if count := list.Proof.CountOf(list.Key); uint64(len(list.Entries)) != count || (count > 0 && root != list.Proof.Root) {
		return nil, fmt.Errorf("the %d entries given are not the %d that were sealed", len(list.Entries), count)
	}
	entries := slices.Grow([]entry.Logged(nil), len(list.Entries))
	for i, item := range list.Entries {
		leaf, err := entry.Parse(item.Leaf)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", item.Index, err)
		}
		if !list.Key.Lists(&leaf) || item.Index >= p.Sealed.Size || (i > 0 && item.Index <= entries[i-1].Index) {
			return nil, fmt.Errorf("the sealed map is false: entry %d does not belong there", item.Index)
		}
		entries = append(entries, entry.Logged{Index: item.Index, Leaf: leaf})
	}
	return entries, nil
}

func (p *Proved) keep(list *List, entries []entry.Logged) {
	switch _, repeated := p.lists[list.Key]; {
	case list.Proof == nil || repeated:
	case list.lacking() > 0:
		p.partial[list.Key] = list.Proof.CountOf(list.Key)
	default:
		p.keys, p.lists[list.Key] = append(p.keys, list.Key), entries
		if list.Key.Kind == Stream {
			for i := range entries {
				p.begun[PairKey(entries[i].Stream, entries[i].Signer)] = true
			}
		}
	}
}

// crossCheck holds the whole lists against each other: all must agree on each pair's first entry.
func (p *Proved) crossCheck() error {
	type listing struct {
		key   Key
		index uint64
	}
	var firsts []*entry.Logged
	listed := map[listing]bool{}
	for _, key := range p.keys {
		list := p.lists[key]
		if key.Kind == Pair {
			list = list[:min(len(list), 1)]
		}
		for i := range list {
			firsts, listed[listing{key, list[i].Index}] = append(firsts, &list[i]), true
		}
	}
	for _, first := range firsts {
		for kind := range keyKinds {
			key, ok := KeyOf(kind, &first.Leaf)
			if _, whole := p.lists[key]; ok && whole && !listed[listing{key, first.Index}] {
				return fmt.Errorf("the sealed map is false: its lists disagree on whether entry %d begins a pair in %s", first.Index, key)
			}
		}
	}
	return nil
}
