package witness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
)

const maxListSize = 16 << 20

// ParseLogs reads a list of logs: a vkey on each line, followed by a line
// `origin ORIGIN` where that is not the key's name. The vkey may follow the word
// log or vkey, and the other lines of a policy file are skipped, so a log's
// policy is a list too.
func ParseLogs(file []byte) (logs []checkpoint.Log, err error) {
	afterKey := false
	err = checkpoint.EachLine(file, func(fields []string) error {
		wasAfterKey := afterKey
		afterKey = false
		switch fields[0] {
		case "witness", "group", "quorum":
			return nil
		case "origin":
			origin := strings.Join(fields[1:], " ")
			if !wasAfterKey || origin == "" || !utf8.ValidString(origin) {
				return errors.New("want `origin ORIGIN`, in UTF-8, on the line after a vkey")
			}
			logs[len(logs)-1].Origin = origin
			return nil
		case "log", "vkey":
			fields = fields[1:min(2, len(fields))] // Less the URL.
		}
		if len(fields) != 1 {
			return errors.New("want one vkey (NAME+ID+BASE64) on a line")
		}
		key, err := checkpoint.ParseLogKey(fields[0])
		logs, afterKey = append(logs, checkpoint.Log{Origin: key.Name, Key: key}), true
		return err
	})
	if err != nil {
		return nil, err
	}
	return logs, nil
}

// A LogList is some fixed logs and those of a file that may change.
type LogList struct {
	fixed, listed []checkpoint.Log
	path          string
	file          []byte // What listed was read from.
}

// NewLogList reads the given vkeys, and the file at path unless that is empty.
func NewLogList(vkeys []string, path string) (*LogList, error) {
	list := &LogList{path: path}
	for _, vkey := range vkeys {
		key, err := checkpoint.ParseLogKey(strings.TrimSpace(vkey))
		if err != nil {
			return nil, fmt.Errorf("%w; --log takes a log's vkey, and --logs a file of them", err)
		}
		list.fixed = append(list.fixed, checkpoint.Log{Origin: key.Name, Key: key})
	}
	_, err := list.reload()
	return list, err
}

// Logs returns the list as it was last read.
func (l *LogList) Logs() []checkpoint.Log { return slices.Concat(l.fixed, l.listed) }

func (l *LogList) reload() (changed bool, err error) {
	if l.path == "" {
		return false, nil
	}
	file, err := textfile.ReadRaw(l.path, maxListSize)
	if err != nil || bytes.Equal(file, l.file) {
		return false, err
	}
	listed, err := ParseLogs(file)
	if err != nil {
		return false, fmt.Errorf("%s: %w", l.path, err)
	}
	l.listed, l.file = listed, file
	return true, nil
}

// Follow reads the list's file again at each interval until ctx ends. A file
// that cannot be used is logged once, and leaves the logs as they were.
func (w *Witness) Follow(ctx context.Context, list *LogList, interval time.Duration) {
	for problem := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		changed, err := list.reload()
		if changed {
			w.SetLogs(list.Logs())
			w.logger.Info("reloaded the log list", "logs", len(list.Logs()))
		}
		if err != nil && err.Error() != problem {
			w.logger.Error("keeping the previous log list", "error", err)
		}
		problem = fmt.Sprint(err)
	}
}
