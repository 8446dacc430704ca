package audit

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/log/history"
)

// A store is a locked state directory. A nil store keeps nothing.
type store struct {
	dir      string
	lock     *flock.Flock
	seals    *os.File
	newSeals []byte // The last of those that the state counts, not yet written.
	saved    []byte // The state as it was last written.
	mapSize  uint64 // Of the saved map.
}

// resume takes over the state directory.
func (a *Auditor) resume() (err error) {
	if err := os.MkdirAll(a.StateDir, 0o755); err != nil {
		return err
	}
	s := &store{dir: a.StateDir, lock: flock.New(filepath.Join(a.StateDir, "lock"))}
	if locked, err := s.lock.TryLock(); !locked {
		return errors.Join(fmt.Errorf("another audit or monitor is using %s", s.dir), err)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	a.state.dir = s.dir
	if state, err := ReadState(s.dir, a.Policy); err == nil {
		a.state = state
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if s.seals, err = os.OpenFile(filepath.Join(s.dir, sealsFile), os.O_WRONLY|os.O_CREATE, 0o644); err != nil {
		return err
	}
	if info, err := s.seals.Stat(); err != nil || uint64(info.Size()) < a.state.Seals*sealSize {
		return errors.Join(fmt.Errorf("%s is cut short; restore it, or start again in a new directory", s.seals.Name()), err)
	}
	if saved, err := s.loadMap(); err == nil && saved.Size() <= a.state.Audited {
		a.replayed, s.mapSize = saved, saved.Size()
	} else if err := os.RemoveAll(filepath.Join(s.dir, mapFile)); err != nil {
		return err
	}
	a.store = s
	return nil
}

// Close saves the map, so that the next audit need not rebuild it, and unlocks the state directory.
func (a *Auditor) Close() error {
	if a.store == nil {
		return nil
	}
	return errors.Join(a.store.saveMap(a.replayed), a.store.close())
}

func (s *store) close() (err error) {
	if s.seals != nil {
		err = s.seals.Close()
	}
	return errors.Join(err, s.lock.Close())
}

func (s *store) addSeal(index uint64, hash tlog.Hash) {
	if s != nil {
		s.newSeals = append(binary.BigEndian.AppendUint64(s.newSeals, index), hash[:]...)
	}
}

// saveState writes the seals first, so that the state never counts one that is not on disk.
func (s *store) saveState(state *State) error {
	if s == nil || state.Checkpoint == "" {
		return nil
	}
	if len(s.newSeals) > 0 {
		_, err := s.seals.WriteAt(s.newSeals, int64(state.Seals)*sealSize-int64(len(s.newSeals)))
		if err := errors.Join(err, s.seals.Sync()); err != nil {
			return err
		}
		s.newSeals = s.newSeals[:0]
	}
	data, err := json.MarshalIndent(state, "", " ")
	if err == nil && !bytes.Equal(data, s.saved) {
		if err = durable.WriteFile(filepath.Join(s.dir, stateFile), data, 0o644); err == nil {
			s.saved = data
		}
	}
	return err
}

func (s *store) loadMap() (*history.Map, error) {
	file, err := os.Open(filepath.Join(s.dir, mapFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return history.LoadMap(file)
}

func (s *store) saveMap(m *history.Map) error {
	if m.Size() <= s.mapSize {
		return nil
	}
	s.mapSize = m.Size()
	return durable.Write(filepath.Join(s.dir, mapFile), 0o644, m.Save)
}
