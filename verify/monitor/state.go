package monitor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
)

const (
	stateVersion = 1
	stateFile    = "monitor.json"
)

// state is what a monitor remembers besides its audit. It is saved before the
// audit's, so a crash between the two repeats alerts and never loses one.
type state struct {
	Version int `json:"version"`
	// Pending are findings that will hold from their Since, unless more is anchored by then.
	Pending map[entry.Hash][]history.Finding `json:"pending"`
	// Conditions are the checks that did not pass, and have been raised.
	Conditions map[string]verdict.Check `json:"conditions"`
	// Ahead has, by witness, a checkpoint that was larger than the log's own.
	Ahead   map[string]string `json:"ahead"`
	Outbox  []Alert           `json:"outbox,omitempty"`
	Dropped int               `json:"dropped,omitzero"` // Alerts for which the outbox had no room.

	saved []byte
}

func (m *Monitor) load() error {
	m.state = state{Pending: map[entry.Hash][]history.Finding{}, Conditions: map[string]verdict.Check{}, Ahead: map[string]string{}}
	path := filepath.Join(m.StateDir, stateFile)
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && m.auditor.State().Audited == 0:
		m.state.Version = stateVersion
		return m.save()
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is gone, or %s is only an audit's state: %s", path, m.StateDir, startAgain)
	case err != nil:
		return err
	}
	if err = json.Unmarshal(data, &m.state); m.state.Version > stateVersion {
		return fmt.Errorf("%s has version %d: %w", path, m.state.Version, entry.ErrNewerFormat)
	} else if err != nil || m.state.Version != stateVersion || m.state.Pending == nil || m.state.Ahead == nil {
		return errors.Join(fmt.Errorf("%s is not a monitor's state", path), err)
	}
	m.state.saved = data
	return nil
}

const startAgain = "restore the directory, or give the monitor a new one"

func (m *Monitor) save() error {
	data, err := json.Marshal(&m.state)
	if err == nil && !bytes.Equal(data, m.state.saved) {
		if err = durable.WriteFile(filepath.Join(m.StateDir, stateFile), data, 0o644); err == nil {
			m.state.saved = data
		}
	}
	return err
}
