package main

import (
	"fmt"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
)

func init() { register(scenario{"pages", "The explorer's pages on a large log", 83, timePages}) }

// timePages starts the server anew each round, so that the first visit to a page finds no cache of ours warm.
func timePages(b *bench) {
	b.bigLog()
	b.eachRound(func() {
		s := b.serveLarge()
		size, leases := b.treeSize(s), b.bigEntries/entriesPerLease
		b.record("Entries in the log", number, float64(size))
		fixed := func(path string) func(int) string { return func(int) string { return path } }
		for _, page := range []struct {
			name string
			path func(i int) string
		}{
			{"The overview", fixed("/")},
			{"An entry with its proof", func(i int) string { return fmt.Sprint("/entry/", scattered(i, size)) }},
			{"A lease", func(i int) string { return "/stream/" + bigLeaseStream(scattered(i, leases)).String() }},
			{"A device with a tenth of the entries", fixed("/stream/" + entry.DeviceStream("", busyDevice).String())},
			{"A model's leases", func(i int) string { return "/model/" + bigLeaseModel(i) }},
			{"A signer", fixed("/signer/" + edsig.Public(keyFor(busyDevice)).String())},
		} {
			waits := make([]time.Duration, b.size(models, 3))
			for i := range waits {
				began := time.Now()
				b.get(s.url() + page.path(i))
				waits[i] = time.Since(began)
			}
			b.record(page.name+": first visit", seconds, waits[0].Seconds(), under(0.05))
			b.record(page.name+": median", seconds, median(waits).Seconds(), under(0.05))
		}
	})
}
