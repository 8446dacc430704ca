package web

import (
	"net/http"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

var errNoSuchTile = problemf(http.StatusNotFound, "this is not the path of a tile")

func (s *server) checkpoint(w http.ResponseWriter, r *http.Request) error {
	published, err := s.Log.Await(r.Context(), s.WitnessWait, 0)
	if err != nil {
		return err
	}
	return respond(w, http.StatusOK, typeText, revalidate, published.Note)
}

// A path is printed again and must come back the same, so that each tile has one URL.

func (s *server) tile(w http.ResponseWriter, r *http.Request) error {
	level, index, partial, err := layout.ParseTileLevelIndexPartial(r.PathValue("level"), r.PathValue("path"))
	if err != nil || "/"+layout.TilePath(level, index, partial) != r.URL.Path {
		return errNoSuchTile
	}
	hashes, err := s.Log.Store().Hashes(r.Context(), uint8(level), index, tiles.WidthOf(partial))
	if err != nil {
		return err
	}
	return respond(w, http.StatusOK, typeBinary, immutable, hashes)
}

func (s *server) bundle(w http.ResponseWriter, r *http.Request) error {
	index, partial, err := layout.ParseTileIndexPartial(r.PathValue("path"))
	if err != nil || "/"+layout.EntriesPath(index, partial) != r.URL.Path {
		return errNoSuchTile
	}
	return s.large.respond(w, r, typeBinary, immutable, func() ([]byte, error) {
		return store.Bundle(r.Context(), s.Log.Store(), index, tiles.WidthOf(partial))
	})
}
