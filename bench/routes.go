package main

import (
	"fmt"
	"time"

	"github.com/transparency-dev/tessera/api/layout"
)

// timeRoutes records one client's median wait on each route that reads the tree, at scattered places.
func (b *bench) timeRoutes(s server) {
	size := b.treeSize(s)
	tile := func(i int) uint64 { return uint64(scattered(i, size/layout.TileWidth)) }
	for _, route := range []struct {
		name string
		path func(i int) string
	}{
		{"/checkpoint", nil},
		{"/v1/entries/{index}", func(i int) string { return fmt.Sprint("/v1/entries/", scattered(i, size)) }},
		{"/v1/entries/{index}/proof", func(i int) string { return fmt.Sprintf("/v1/entries/%d/proof", scattered(i, size)) }},
		{"/v1/consistency", func(i int) string { return fmt.Sprintf("/v1/consistency?old=%d&new=%d", scattered(i, size), size) }},
		{"/tile/0/{n}", func(i int) string { return "/" + layout.TilePath(0, tile(i), 0) }},
		{"/tile/entries/{n}", func(i int) string { return "/" + layout.EntriesPath(tile(i), 0) }},
	} {
		b.timeRoute(s, route.name, route.path)
	}
}

// timeRoute records one client's median wait. With no path function, the name is the path.
func (b *bench) timeRoute(s server, name string, path func(i int) string) {
	if path == nil {
		path = func(int) string { return name }
	}
	l, token := load{clients: 1, limit: 300 * time.Millisecond}, s.token("audit")
	for i := range b.size(300, 3) {
		l.requests = append(l.requests, get(path(i), token))
	}
	b.record("`GET "+name+"`", seconds, median(b.send(s.address, l).waits).Seconds())
}
