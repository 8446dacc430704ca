package web

import (
	"net/http"

	"github.com/anchord/anchord/log/history"
)

func (s *server) history(w http.ResponseWriter, r *http.Request) error {
	query, err := history.ParseQuery(r.URL.Query())
	if err != nil {
		return problemf(http.StatusBadRequest, "%v", err)
	}
	if query.Seal == nil {
		if err := s.Log.AwaitSeal(r.Context(), s.WitnessWait); err != nil {
			return err
		}
	}
	return s.large(func(w http.ResponseWriter, r *http.Request) error {
		answer, err := s.Log.History(r.Context(), query)
		if err != nil {
			return err
		}
		body, err := answer.Marshal()
		if err != nil {
			return err
		}
		return respond(w, http.StatusOK, typeJSON, revalidate, body)
	})(w, r)
}
