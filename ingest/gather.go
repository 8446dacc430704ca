package ingest

import (
	"runtime"
	"sync"
)

// partySize bounds how long a small request waits for the others in its party.
const partySize = 32

// A gatherer checks small requests that arrive together in one go. They share an
// inversion, and find the code and tables that they need still in the processor's cache.
type gatherer struct {
	mu   sync.Mutex
	open *party
}

type party struct {
	chunks  []*chunk
	checked chan struct{}
}

// checkSmall gathers only in company: to yield would only delay a lone request.
func (t *Ticket) checkSmall(c *chunk) {
	if t.gate.submitting.Load() > 1 {
		t.gate.small.check(c)
	} else {
		checkChunks(c)
	}
}

// check returns when the chunk is checked. It waits for no request that is not ready to run.
func (g *gatherer) check(c *chunk) {
	p, first := g.join(c)
	if !first {
		<-p.checked
		return
	}
	defer close(p.checked)
	runtime.Gosched()
	g.mu.Lock()
	if g.open == p {
		g.open = nil
	}
	g.mu.Unlock()
	checkChunks(p.chunks...)
}

func (g *gatherer) join(c *chunk) (p *party, first bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if first = g.open == nil || len(g.open.chunks) == partySize; first {
		g.open = &party{checked: make(chan struct{})}
	}
	g.open.chunks = append(g.open.chunks, c)
	return g.open, first
}
