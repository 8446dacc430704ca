package verify

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/history"
)

const maxHistoryFileSize = 2 << 30

// WriteHistories saves histories as JSON Lines, for [ParseHistories].
func WriteHistories(w io.Writer, histories []*history.History) error {
	encoder := jsontext.NewEncoder(w)
	for _, h := range histories {
		if err := json.MarshalEncode(encoder, h); err != nil {
			return err
		}
	}
	return nil
}

// ParseHistories reads one or more saved answers of GET /v1/history, and verifies nothing.
func ParseHistories(text []byte) (histories []*history.History, err error) {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(text)); ; {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) && len(histories) > 0 {
			return histories, nil
		} else if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("%w: it is empty", history.ErrMalformed)
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", history.ErrMalformed, err)
		}
		h, err := history.Parse(value)
		if err != nil {
			return nil, err
		}
		histories = append(histories, h)
	}
}

// LoadHistories is ParseHistories for a file.
func LoadHistories(path string) ([]*history.History, error) {
	text, err := textfile.Read(path, maxHistoryFileSize)
	if err != nil {
		return nil, err
	}
	histories, err := ParseHistories(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return histories, nil
}

// savedFor picks the newest saved history that answers for a key, or else the first.
func (l *Log) savedFor(key history.Key) *history.History {
	var best *history.History
	for _, h := range l.Histories {
		if len(l.Histories) > 1 && h.Seal != nil && (best == nil || h.Seal.Index >= best.Seal.Index) &&
			slices.ContainsFunc(h.Lists, func(list history.List) bool { return list.Key == key }) {
			best = h
		}
	}
	if best == nil {
		return l.Histories[0]
	}
	return best
}
