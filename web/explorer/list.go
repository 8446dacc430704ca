package explorer

import (
	"net/http"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

const rowsPerPage = 20

// A listing is one page of a model's leases, a signer's streams or a stream's signers.
type listing struct {
	Title, ID string
	Key       history.Key
	Count     uint64
	// BySigner is set where each row is one signer's part of a stream.
	BySigner bool
	Rows     []*summary // The newest first.
	Path     string
	Paged    bool
	Older    uint64 // Where the next page ends, or zero.
}

// list shows the key of a kind whose id is in the path.
func (x *explorer) list(kind string) func(*http.Request) (view, error) {
	return func(r *http.Request) (view, error) {
		key, err := history.ParseKey(kind + ":" + r.PathValue("id"))
		if err != nil {
			return view{}, badAddress("the " + kind + "'s id as the log writes it")
		}
		end, err := before(r)
		if err != nil {
			return view{}, err
		}
		firsts, count, err := x.log.Index().List(r.Context(), key, end, rowsPerPage+1)
		if err != nil {
			return view{}, err
		} else if count == 0 {
			return view{}, x.nothingUnder(kind)
		}
		l := listing{
			Title: [...]string{history.Stream: "Signers of a stream", history.Signer: "Signer", history.Model: "Model"}[key.Kind],
			ID:    r.PathValue("id"), Key: key, Count: count, BySigner: key.Kind == history.Stream, Path: "." + r.URL.Path, Paged: end != 0,
		}
		if len(firsts) > rowsPerPage {
			firsts, l.Older = firsts[1:], firsts[1].Index
		}
		seen := map[entry.Hash]bool{}
		for i := len(firsts) - 1; i >= 0; i-- {
			var row *summary
			switch stream := firsts[i].Stream; {
			case l.BySigner:
				row, err = x.summarise(r.Context(), firsts[i:i+1], 0, rowWindow)
			case seen[stream]: // A model lists a lease once for each signer.
				continue
			default:
				seen[stream] = true
				row, err = x.readStream(r.Context(), stream, rowWindow)
			}
			if err != nil {
				return view{}, err
			}
			l.Rows = append(l.Rows, row)
		}
		return view{"list", l.Title, l}, nil
	}
}

// Weights is what to give anchor-verify for a model. Only its hash is known if it is not a digest.
func (l listing) Weights() string {
	if l.Key.Weights.Form == entry.HashedText {
		return "WEIGHTS_HASH"
	}
	return l.Key.Weights.String()
}
