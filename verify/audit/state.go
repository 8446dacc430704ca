package audit

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

const (
	stateVersion = 1
	stateFile    = "audit.json"
	sealsFile    = "seals" // For each true seal, its index as a big-endian uint64 and its leaf hash.
	mapFile      = "map"   // Only a cache: without it, the audited entries are fetched again.
	sealSize     = 8 + tlog.HashSize
)

// State is what an audit has established.
type State struct {
	Version int `json:"version"`
	// Checkpoint is the newest that was accepted, and Accepted the same, verified.
	Checkpoint string              `json:"checkpoint"`
	Accepted   checkpoint.Verified `json:"-"`
	// Audited counts the entries under it that were replayed, and Seals the true seals among those.
	Audited  uint64  `json:"audited"`
	Seals    uint64  `json:"seals"`
	LastSeal uint64  `json:"last_seal"` // The index of the newest.
	Faults   []Fault `json:"faults,omitzero"`
	Times    Times   `json:"times"`

	dir string
}

// A Fault is the first misbehaviour of its kind that the log was caught in. It is never forgotten.
type Fault struct {
	Check    string `json:"check"`
	Detail   string `json:"detail"`
	Evidence string `json:"evidence,omitzero"` // For a false seal, a copy of the log.
}

func (s *State) has(check string) bool {
	return slices.ContainsFunc(s.Faults, func(f Fault) bool { return f.Check == check })
}

func (s *State) record(check, format string, args ...any) {
	if !s.has(check) {
		s.Faults = append(s.Faults, Fault{Check: check, Detail: fmt.Sprintf(format, args...)})
	}
}

// ReadState reads the state of an audit or a monitor of the policy's log, which may be running.
func ReadState(dir string, policy *checkpoint.Policy) (*State, error) {
	path := filepath.Join(dir, stateFile)
	data, err := textfile.Read(path, 1<<30)
	if err != nil {
		return nil, err
	}
	s := &State{dir: dir}
	if err = json.Unmarshal(data, s); s.Version > stateVersion {
		return nil, fmt.Errorf("%s has version %d: %w", path, s.Version, entry.ErrNewerFormat)
	} else if err != nil || s.Version != stateVersion {
		return nil, errors.Join(fmt.Errorf("%s is not an audit's state", path), err)
	}
	if s.Accepted, err = signedByLog(policy, []byte(s.Checkpoint)); err != nil {
		return nil, fmt.Errorf("%s is not about this policy's log: %w", path, err)
	}
	return s, nil
}

// signedByLog verifies a checkpoint of our own, for which the log's word is enough.
func signedByLog(policy *checkpoint.Policy, signed []byte) (checkpoint.Verified, error) {
	verified, err := policy.Verify(signed)
	if errors.Is(err, checkpoint.ErrNoQuorum) {
		err = nil
	}
	return verified, err
}

// HasSeal reports whether the audit found this very seal, at this index, to be true.
func (s *State) HasSeal(seal *entry.Logged) (found bool, err error) {
	file, err := os.Open(filepath.Join(s.dir, sealsFile))
	if err != nil {
		return false, err
	}
	defer file.Close()
	var record [sealSize]byte
	read := func(i int) uint64 {
		if _, failure := file.ReadAt(record[:], int64(i)*sealSize); failure != nil {
			err = fmt.Errorf("%s: %w", file.Name(), failure)
		}
		return binary.BigEndian.Uint64(record[:])
	}
	i := sort.Search(int(s.Seals), func(i int) bool { return read(i) >= seal.Index })
	found = i < int(s.Seals) && read(i) == seal.Index && tlog.Hash(record[8:]) == tlog.RecordHash(seal.Marshal())
	return found, err
}
