package web

import (
	"net/http"
	"strings"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/log/entry"
)

// objectsBudget is the size after which an answer of several objects takes no more.
const objectsBudget = 1 << 20

var errNotArchived = problemf(http.StatusGone, "the archive does not hold this entry's object")

func (s *server) forAuditors(serve handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if _, err := s.Gate.Tokens.Authorize(r.Context(), bearerToken(r), ingest.Auditor); err != nil {
			return err
		}
		return serve(w, r)
	}
}

func (s *server) object(w http.ResponseWriter, r *http.Request) error {
	logged, err := s.entryAt(r, r.PathValue("index"))
	if err != nil {
		return err
	}
	return s.large.respond(w, r, typeJSON, neverStore, func() ([]byte, error) {
		for object, err := range s.Log.Store().Objects(r.Context(), []entry.Logged{logged}) {
			if object != nil || err != nil {
				return object, err
			}
		}
		return nil, errNotArchived
	})
}

func (s *server) objects(w http.ResponseWriter, r *http.Request) (err error) {
	lists := r.URL.Query()["index"]
	if len(lists) != 1 || strings.Count(lists[0], ",") >= entry.MaxFetchItems {
		return problemf(http.StatusBadRequest, "index must be one list of up to %d numbers, with commas between", entry.MaxFetchItems)
	}
	indices := strings.Split(lists[0], ",")
	entries := make([]entry.Logged, len(indices))
	for i, index := range indices {
		if entries[i], err = s.entryAt(r, index); err != nil {
			return err
		}
	}
	return s.large.respond(w, r, typeJSONLines, neverStore, func() (lines []byte, _ error) {
		for object, err := range s.Log.Store().Objects(r.Context(), entries) {
			if err != nil {
				return nil, err
			}
			if object == nil {
				object = []byte("null")
			}
			if lines = append(append(lines, object...), '\n'); len(lines) >= objectsBudget {
				break
			}
		}
		return lines, nil
	})
}
