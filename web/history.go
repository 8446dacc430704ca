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
	return s.large.respond(w, r, typeJSON, revalidate, func() ([]byte, error) {
		answer, err := s.Log.History(r.Context(), query)
		if err != nil {
			return nil, err
		}
		return answer.Marshal()
	})
}
