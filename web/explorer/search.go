package explorer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/log/store"
)

const maxFormBytes = 64 << 10

// search takes its terms in the body and redirects to a hash, so that no lease id,
// device id or nonce reaches a URL, a log line or a page.
func (x *explorer) search(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if r.ParseForm() != nil {
		return x.refuse(w, r, &refusal{http.StatusBadRequest, "The search could not be read", "It must be a form of at most 64 KiB."})
	}
	path, err := x.resolve(r.Context(), r.PostForm)
	if err != nil {
		return x.refuse(w, r, err)
	}
	w.Header().Set("Location", path) // Unlike http.Redirect, this leaves it relative.
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// resolve tries the terms as they were typed, and then without the space around them.
func (x *explorer) resolve(ctx context.Context, form url.Values) (string, error) {
	// Entries come first, so that nobody can hide one by naming a device after it.
	query := strings.TrimSpace(form.Get("q"))
	if index, err := checkpoint.ParseSize(strings.ReplaceAll(query, ",", "")); err == nil {
		if _, err := x.log.Entry(ctx, index); !errors.Is(err, store.ErrNotFound) {
			return fmt.Sprint("entry/", index), err
		}
	} else if hash, ok := parseHash(query); ok {
		if index, err := x.log.Find(ctx, hash); !errors.Is(err, store.ErrNotFound) {
			return fmt.Sprint("entry/", index), err
		}
	}
	var keys []history.Key
	for _, tidy := range []func(string) string{strings.Clone, strings.TrimSpace} {
		term := func(name string) string { return tidy(form.Get(name)) }
		stream := func(id entry.Hash) { keys = append(keys, history.StreamKey(id)) }
		switch {
		case form.Has("lease"):
			for _, weights := range spellings(form.Get("weights")) {
				stream(entry.LeaseStream(weights, term("lease")))
			}
		case form.Has("device"):
			stream(entry.DeviceStream(term("namespace"), term("device")))
		case form.Has("nonce"):
			stream(entry.SweepStream(term("nonce")))
		default:
			keys = append(keys, keysFor(term("q"))...)
		}
	}
	for _, key := range keys {
		if x.log.Index().Count(key) > 0 {
			return strings.Replace(key.String(), ":", "/", 1), nil
		}
	}
	return "", x.nothingUnder("search")
}

func parseHash(text string) (hash entry.Hash, ok bool) {
	err := hash.UnmarshalText([]byte(text[strings.IndexByte(text, ':')+1:]))
	return hash, err == nil
}

// spellings returns the weights digests that a term may stand for.
func spellings(term string) []string {
	if hash, ok := parseHash(strings.TrimSpace(term)); ok {
		return []string{term, "sha256:" + hash.String(), "shake256:" + hash.String()}
	}
	return []string{term, strings.TrimSpace(term)}
}

// keysFor returns everything that a term could name.
func keysFor(term string) (keys []history.Key) {
	for _, kind := range []string{"", "stream:", "model:"} {
		if key, err := history.ParseKey(kind + term); err == nil && key.Kind != history.Pair {
			keys = append(keys, key)
		}
	}
	if signer, ok := keyfile.PublicFromText(term); ok {
		keys = append(keys, history.SignerKey(signer))
	}
	for _, weights := range spellings(term) {
		keys = append(keys, history.ModelKey(entry.DigestOf(weights)))
	}
	return append(keys, history.StreamKey(entry.DeviceStream("", term)), history.StreamKey(entry.SweepStream(term)))
}
