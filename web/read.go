package web

import (
	"net/http"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

func number(name, text string) (uint64, error) {
	n, err := checkpoint.ParseSize(text)
	if err != nil {
		return 0, problemf(http.StatusBadRequest, "%s must be a decimal number with no sign or leading zero", name)
	}
	return n, nil
}

func (s *server) entryAt(r *http.Request, text string) (entry.Logged, error) {
	index, err := number("the index", text)
	if err != nil {
		return entry.Logged{}, err
	}
	return s.Log.Entry(r.Context(), index)
}

func (s *server) entry(w http.ResponseWriter, r *http.Request) error {
	logged, err := s.entryAt(r, r.PathValue("index"))
	if err != nil {
		return err
	}
	return respondJSON(w, immutable, logged)
}

func (s *server) proof(w http.ResponseWriter, r *http.Request) error {
	logged, err := s.entryAt(r, r.PathValue("index"))
	if err != nil {
		return err
	}
	var published log.Published
	switch r.URL.Query().Get("checkpoint") {
	case "", "latest":
		published, err = s.Log.Await(r.Context(), s.WitnessWait, logged.Index+1)
	case "first":
		published, err = s.Log.FirstWitnessed(r.Context(), logged.Index)
	default:
		err = problemf(http.StatusBadRequest, "checkpoint may be first or latest")
	}
	if err != nil {
		return err
	}
	hashes, err := s.Log.At(r.Context(), published.Size).Inclusion(nil, logged.Index)
	if err != nil {
		return err
	}
	// The leaf rides along as extra data, so that the proof and the evidence are all a verifier needs.
	proof := checkpoint.Proof{Extra: logged.Marshal(), Index: logged.Index, Hashes: hashes, Note: published.Note}
	return respond(w, http.StatusOK, typeText, revalidate, proof.Marshal())
}

func (s *server) consistency(w http.ResponseWriter, r *http.Request) (err error) {
	var answer struct {
		Old   uint64      `json:"old"`
		New   uint64      `json:"new"`
		Proof []tlog.Hash `json:"proof"`
	}
	query := r.URL.Query()
	if answer.Old, err = number("old", query.Get("old")); err != nil {
		return err
	}
	if answer.New, err = number("new", query.Get("new")); err != nil {
		return err
	}
	if answer.Old > answer.New {
		return problemf(http.StatusBadRequest, "old, %d, is beyond new, %d", answer.Old, answer.New)
	}
	tree, err := s.Log.Store().Tree(r.Context())
	if err != nil {
		return err
	}
	if answer.New > tree.Size {
		return problemf(http.StatusNotFound, "the log has only %d entries", tree.Size)
	}
	if answer.Proof, err = s.Log.At(r.Context(), answer.New).Consistency(answer.Old); err != nil {
		return err
	}
	return respondJSON(w, immutable, answer)
}

func (s *server) health(w http.ResponseWriter, _ *http.Request) error {
	if err := s.Log.Halted(); err != nil {
		return err
	}
	return respond(w, http.StatusOK, typeText, neverStore, []byte("ok\n"))
}

func (s *server) ready(w http.ResponseWriter, r *http.Request) error {
	if err := s.Log.Ready(r.Context()); err != nil {
		return err
	}
	return respond(w, http.StatusOK, typeText, neverStore, []byte("ready\n"))
}
