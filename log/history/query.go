package history

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/anchord/anchord/log/checkpoint"
)

// A Query is one request to GET /v1/history.
type Query struct {
	Keys []Key
	// Seal is the index of the seal to answer under. Nil asks for the latest.
	Seal *uint64
	// Before, unless zero, asks for the page of the one key's list that precedes
	// its entry with this index.
	Before uint64
}

// Encode returns the URL's query, without the question mark.
func (q Query) Encode() string {
	values := url.Values{}
	for _, key := range q.Keys {
		values.Add("key", key.String())
	}
	if q.Seal != nil {
		values.Set("seal", strconv.FormatUint(*q.Seal, 10))
	}
	if q.Before != 0 {
		values.Set("before", strconv.FormatUint(q.Before, 10))
	}
	return values.Encode()
}

// ParseQuery reads what Encode writes.
func ParseQuery(values url.Values) (q Query, err error) {
	if n := len(values["key"]); n == 0 || n > MaxKeys {
		return q, fmt.Errorf("want 1 to %d key parameters, not %d", MaxKeys, n)
	}
	for _, text := range values["key"] {
		key, err := ParseKey(text)
		if err != nil {
			return Query{}, err
		}
		q.Keys = append(q.Keys, key)
	}
	if values.Has("seal") {
		q.Seal = new(uint64)
		if *q.Seal, err = checkpoint.ParseSize(values.Get("seal")); err != nil {
			return Query{}, fmt.Errorf("seal: %w", err)
		}
	}
	if values.Has("before") {
		if q.Before, err = checkpoint.ParseSize(values.Get("before")); err != nil {
			return Query{}, fmt.Errorf("before: %w", err)
		}
		if q.Before == 0 || q.Seal == nil || len(q.Keys) > 1 {
			return Query{}, errors.New("before needs one key, a seal, and an index above 0")
		}
	}
	return q, nil
}
