// Package ingest is admission: it turns submitted bytes into entries of the log.
//
// It checks who submits and that each object is authentic, not that it shows
// good behaviour: a fork or a failed sweep is the evidence the log exists to keep.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/entry"
)

const (
	// These hold in each lane. One submitter can fill only half, so there is always room for another.
	maxBytesInFlight          = 80 << 20
	maxSubmitterBytesInFlight = maxBytesInFlight / 2
	// requestOverhead is what a request costs beside its body.
	requestOverhead = 4 << 10
	maxSubmitters   = 1 << 14
)

// ErrOverloaded means that the log as a whole has too much work in flight.
var ErrOverloaded = errors.New("the log has too much work in flight")

// A SlowDown refuses a request for the submitter's own load.
type SlowDown struct {
	Cause string
	After time.Duration
}

func (e *SlowDown) Error() string { return e.Cause }

// Rules say who may submit what.
type Rules struct {
	Tokens *Tokens
	// Open admits requests with no token, counting each address as one submitter.
	Open bool
	// Signers, if any, are the only keys whose objects the log takes.
	Signers []edsig.PublicKey
	// Quota is a submitter's default, in new entries a minute; zero is no limit.
	Quota int
	// Cores is how many batches may be checked at once; zero is one for each of Go's threads.
	Cores int
}

// A Gate admits submissions to one log. It is safe for concurrent use.
type Gate struct {
	Rules
	allows     func(edsig.PublicKey) bool
	log        *log.Log
	rooms      rooms
	cores      *cores
	small      gatherer
	submitting atomic.Int64 // Requests inside Submit.
	submitters *lru.Cache[string, *submitter]
}

// Small requests have a lane of their own, which no flood of batches can fill.
const (
	batchLane = iota
	urgentLane
)

type rooms [urgentLane + 1]*semaphore.Weighted

func newRooms(bytes int64) rooms {
	return rooms{semaphore.NewWeighted(bytes), semaphore.NewWeighted(bytes)}
}

type submitter struct {
	rooms rooms
	queue *semaphore.Weighted // For cores.

	mu    sync.Mutex
	quota *rate.Limiter
}

// NewGate returns the gate to a log.
func NewGate(l *log.Log, rules Rules) *Gate {
	submitters, _ := lru.New[string, *submitter](maxSubmitters) // Fails only for a size below 1.
	cores := newCores(int64(cmp.Or(rules.Cores, runtime.GOMAXPROCS(0))))
	return &Gate{Rules: rules, allows: allowing(rules.Signers), log: l, rooms: newRooms(maxBytesInFlight), cores: cores, submitters: submitters}
}

// A Ticket is one request's place at the gate.
type Ticket struct {
	gate      *Gate
	grant     *Grant
	submitter *submitter
	lane      int
	held      int64
}

// Enter authorizes a request before its body is read. The length is negative if
// it is unknown. The ticket must be released.
func (g *Gate) Enter(ctx context.Context, token, address string, length int64) (*Ticket, error) {
	grant := &Grant{Name: "address " + address, allows: allowing(nil)}
	if token != "" || !g.Open {
		var err error
		if grant, err = g.Tokens.Authorize(ctx, token, Submitter); err != nil {
			return nil, err
		}
	}
	who, ok := g.submitters.Get(grant.Name)
	if !ok {
		who = &submitter{rooms: newRooms(maxSubmitterBytesInFlight), queue: g.cores.newQueue()}
		if earlier, ok, _ := g.submitters.PeekOrAdd(grant.Name, who); ok {
			who = earlier
		}
	}
	ticket := &Ticket{gate: g, grant: grant, submitter: who}
	if 0 <= length && length <= urgentBytes {
		ticket.lane = urgentLane
		g.cores.noteSmallRequest()
	}
	return ticket, ticket.Reserve(requestOverhead)
}

// Reserve makes room for more of the body, or refuses at once.
func (t *Ticket) Reserve(bytes int64) error {
	if !t.submitter.rooms[t.lane].TryAcquire(bytes) {
		return &SlowDown{"this submitter has too much work in flight", time.Second}
	}
	if !t.gate.rooms[t.lane].TryAcquire(bytes) {
		t.submitter.rooms[t.lane].Release(bytes)
		return ErrOverloaded
	}
	t.held += bytes
	return nil
}

// Release gives back the ticket's room.
func (t *Ticket) Release() {
	t.submitter.rooms[t.lane].Release(t.held)
	t.gate.rooms[t.lane].Release(t.held)
}

// Submit checks every object in body and then logs them all, or logs none. They
// are durable on return.
func (t *Ticket) Submit(ctx context.Context, body []byte) ([]log.Placement, error) {
	t.gate.submitting.Add(1)
	defer t.gate.submitting.Add(-1)
	objects, err := t.authenticate(ctx, body)
	if err != nil {
		return nil, err
	}
	for i := range objects {
		if signer := objects[i].Leaf.Signer; !t.gate.allows(signer) || !t.grant.allows(signer) {
			return nil, &entry.ItemError{Item: i, Err: fmt.Errorf("%w: the key %s is not among the allowed signers", ErrForbidden, signer)}
		}
	}
	return t.gate.log.Append(ctx, objects, t.charge)
}

// charge counts new entries against the quota. Those that the log already holds are free.
func (t *Ticket) charge(entries int) error {
	perMinute := cmp.Or(t.grant.Quota, t.gate.Quota)
	if perMinute == 0 {
		return nil
	}
	if entries > perMinute {
		return fmt.Errorf("%w: %d new entries are more than this submitter's quota of %d a minute", ErrTooLarge, entries, perMinute)
	}
	who := t.submitter
	who.mu.Lock()
	defer who.mu.Unlock()
	if who.quota == nil || who.quota.Burst() != perMinute {
		who.quota = rate.NewLimiter(rate.Limit(perMinute)/60, perMinute)
	}
	now := time.Now()
	reservation := who.quota.ReserveN(now, entries)
	if wait := reservation.DelayFrom(now); wait > 0 {
		reservation.CancelAt(now)
		return &SlowDown{fmt.Sprintf("this submitter has used its quota of %d new entries a minute", perMinute), wait}
	}
	return nil
}
