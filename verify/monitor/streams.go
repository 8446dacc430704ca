package monitor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verify"
)

const (
	// For each entry, how far back the previous one of its pair is, and of its
	// stream's list, as two big-endian uint64s. With the mirror, that finds any stream.
	linksFile = "links"
	linkSize  = 16

	// gapPatience is how long records that arrive out of order have to close a gap.
	gapPatience = time.Minute
	// Of a stream longer than this, the first entry and so many last ones stay in memory.
	tailLength = 8
)

// streams is the audit's observer. It computes the findings of each stream that gains entries.
type streams struct {
	*Monitor
	trusted, ignored func(verify.Key) bool

	links   *os.File
	bundles *lru.Cache[tlog.Tile, [][]byte]
	// tails spare reading a long lease again for each renewal.
	tails *lru.Cache[entry.Hash, []entry.Logged]

	// Since the last commit.
	from     uint64
	newLinks []byte
	touched  []*touched
	byStream map[entry.Hash]*touched
}

type touched struct {
	entries []entry.Logged
	older   bool // The stream had entries before.
}

func newStreams(m *Monitor) *streams {
	s := &streams{Monitor: m, trusted: edsig.Among(m.Trusted), ignored: edsig.Among(m.Log.Ignored), byStream: map[entry.Hash]*touched{}}
	s.bundles, _ = lru.New[tlog.Tile, [][]byte](1024) // These fail only on a size below 1.
	s.tails, _ = lru.New[entry.Hash, []entry.Logged](1 << 14)
	return s
}

func (s *streams) open(audited uint64) (err error) {
	s.from = audited
	if s.links, err = os.OpenFile(filepath.Join(s.StateDir, linksFile), os.O_RDWR|os.O_CREATE, 0o644); err != nil {
		return err
	}
	if info, err := s.links.Stat(); err != nil || uint64(info.Size()) < audited*linkSize {
		return errors.Join(fmt.Errorf("%s is cut short: %s", s.links.Name(), startAgain), err)
	}
	return nil
}

func (s *streams) close() error {
	if s.links == nil {
		return nil
	}
	return s.links.Close()
}

// Entry implements audit.Observer.
func (s *streams) Entry(e *entry.Logged, links history.Links) {
	s.newLinks = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(s.newLinks, links[history.Pair]), links[history.Stream])
	if e.Kind == entry.Seal || s.ignores(e.Signer) {
		return
	}
	t := s.byStream[e.Stream]
	if t == nil {
		t = &touched{older: links[history.Pair]+links[history.Stream] > 0}
		s.touched, s.byStream[e.Stream] = append(s.touched, t), t
	}
	t.entries = append(t.entries, *e)
}

func (s *streams) ignores(signer verify.Key) bool { return s.ignored(signer) && !s.trusted(signer) }

// Commit implements audit.Observer.
func (s *streams) Commit(streamMap *history.Map) error {
	if len(s.newLinks) == 0 {
		return nil
	}
	_, err := s.links.WriteAt(s.newLinks, int64(s.from)*linkSize)
	if err := errors.Join(err, s.links.Sync()); err != nil {
		return err
	}
	for _, t := range s.touched {
		if err := s.examine(streamMap, t); err != nil {
			return err
		}
	}
	if err := s.save(); err != nil {
		return err
	}
	s.from, s.newLinks, s.touched = streamMap.Size(), s.newLinks[:0], nil
	clear(s.byStream)
	return nil
}

// examine raises what a stream's new entries show, and replaces its pending findings.
func (s *streams) examine(streamMap *history.Map, t *touched) (err error) {
	id, entries := t.entries[0].Stream, t.entries
	if tail, ok := s.tails.Get(id); ok && extends(tail, entries) {
		entries = slices.Concat(tail, entries)
	} else if t.older {
		if entries, err = s.read(streamMap, id); err != nil {
			return fmt.Errorf("reading stream %s from the mirror: %w", id, err)
		}
	}
	rules := history.Rules{
		Now:      time.Unix(1<<40, 0), // Whatever time could bring.
		MaxDelay: s.Log.MaxDelay.Or(verify.DefaultMaxDelay), Silence: s.Silence, Trusted: s.trusted,
	}
	var pending []history.Finding
	for _, f := range history.Findings(entries, rules) {
		isNew := slices.Max(f.Entries) >= s.from
		if f.Kind == history.Gap {
			f.Since = f.Since.Add(gapPatience)
		}
		if f.Kind != history.Gap && f.Kind != history.Overdue && f.Kind != history.SilentDevice {
			if isNew {
				err = errors.Join(err, s.raiseFinding(f))
			}
		} else if f.Since.Year() < 10_000 && (isNew || slices.ContainsFunc(s.state.Pending[id], func(p history.Finding) bool { return p.Kind == f.Kind })) {
			pending = append(pending, f)
		}
	}
	if s.state.Pending[id] = pending; pending == nil {
		delete(s.state.Pending, id)
	}
	s.keepTail(id, entries, pending)
	return err
}

// extends reports whether entries only go on from a tail, so that the rest of the stream has no bearing on them.
func extends(tail, entries []entry.Logged) bool {
	last := tail[len(tail)-1]
	return !slices.ContainsFunc(entries, func(e entry.Logged) bool {
		return e.Signer != last.Signer || e.Position.Compare(last.Position) <= 0
	})
}

func (s *streams) keepTail(id entry.Hash, entries []entry.Logged, pending []history.Finding) {
	s.tails.Remove(id)
	if len(entries) <= tailLength || slices.ContainsFunc(pending, func(f history.Finding) bool { return f.Kind == history.Gap }) ||
		slices.ContainsFunc(entries, func(e entry.Logged) bool { return e.Signer != entries[0].Signer }) {
		return
	}
	line := history.Timeline(entries)
	tail := []entry.Logged{*line[0]}
	for _, e := range line[max(len(line)-tailLength, 1):] {
		tail = append(tail, *e)
	}
	s.tails.Add(id, tail)
}

// read returns all of a stream's entries but those of ignored signers.
func (s *streams) read(streamMap *history.Map, id entry.Hash) (entries []entry.Logged, err error) {
	firsts, err := s.walk(streamMap, history.StreamKey(id))
	for i := 0; i < len(firsts) && err == nil; i++ {
		if !s.ignores(firsts[i].Signer) {
			var pair []entry.Logged
			pair, err = s.walk(streamMap, history.PairKey(id, firsts[i].Signer))
			entries = append(entries, pair...)
		}
	}
	return entries, err
}

// walk reads a pair's or a stream's list, from its newest entry back.
func (s *streams) walk(streamMap *history.Map, key history.Key) ([]entry.Logged, error) {
	count, index := streamMap.Newest(key)
	entries := make([]entry.Logged, count)
	for i := range entries {
		leaf, err := s.leaf(index)
		if err == nil && !key.Lists(&leaf) {
			err = fmt.Errorf("entry %d is not in it; %s", index, startAgain)
		}
		var link [8]byte
		if err == nil {
			_, err = s.links.ReadAt(link[:], int64(index)*linkSize+8*int64(key.Kind))
		}
		if err != nil {
			return nil, err
		}
		entries[i] = entry.Logged{Index: index, Leaf: leaf}
		index -= min(binary.BigEndian.Uint64(link[:]), index)
	}
	return entries, nil
}

func (s *streams) leaf(index uint64) (entry.Leaf, error) {
	tile := (&client.Tree{Checkpoint: s.auditor.State().Accepted.Checkpoint}).Tile(-1, int64(index/client.TileWidth))
	leaves, ok := s.bundles.Get(tile)
	if !ok {
		data, err := os.ReadFile(filepath.Join(s.mirrorDir(), client.TilePath(tile)))
		if err != nil {
			return entry.Leaf{}, err
		}
		if leaves, err = entry.SplitBundle(data); err != nil || len(leaves) != tile.W {
			return entry.Leaf{}, fmt.Errorf("%s is damaged", client.TilePath(tile))
		}
		s.bundles.Add(tile, leaves)
	}
	return entry.Parse(leaves[index%client.TileWidth])
}
