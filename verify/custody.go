package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// A HeldLease is one copy of a model: a lease that the log holds for it.
type HeldLease struct {
	Stream  entry.Hash `json:"stream"`
	Signer  Key        `json:"signer"`
	Trusted bool       `json:"trusted"`
	// Status is running, stopping, overdue, wiped, ended, forked or broken.
	Status  string `json:"status"`
	Records int    `json:"records"`
	Started string `json:"started,omitzero"`
	Wiped   string `json:"wiped,omitzero"`
	// StopDelay is how many seconds after its lapse the runtime noticed, if the records say.
	StopDelay *float64 `json:"stop_delay_seconds,omitzero"`
}

// Custody answers a model owner's question: is every copy wiped? It lists every
// lease that the log holds for the weights. The verdict is PASS only if there is
// one, and all are by trusted signers and end in a completed wipe and termination.
func (l *Log) Custody(ctx context.Context, weights string, trust *Trust, now time.Time) (*verdict.Report, []HeldLease, error) {
	if weights == "" {
		return nil, nil, errors.New("custody needs the digest of the weights (--weights)")
	}
	trusted, trusts, floors := trust.LeaseKeys, edsig.Among(trust.LeaseKeys), trust.WCM.Floors
	keys, _, err := Subject{Weights: weights}.resolve()
	if err != nil {
		return nil, nil, err
	}
	// With no key pinned nothing can pass, but the list is still worth having.
	counts := func(signer Key) bool { return trusts(signer) || (len(trusted) == 0 && !l.ignores(signer)) }
	report := new(verdict.Report)
	proved := l.lookup(ctx, report, now, query{keys: keys, follow: func(key history.Key) bool { return key.Kind != history.Pair || counts(key.Signer) }})
	if proved == nil {
		return report, nil, nil
	}
	checks, rules := limitedChecks{report: report}, history.Rules{Now: now, MaxDelay: l.delayLimit(report), Trusted: trusts}
	var leases []HeldLease
	for _, id := range streamsOf(proved, report, keys) {
		h := l.gather(proved, id, counts)
		own := h.entries
		for _, first := range h.strangers {
			entries, err := proved.List(history.PairKey(id, first.Signer))
			if err != nil {
				entries = []entry.Logged{first}
			}
			h.entries = append(h.entries, entries...)
		}
		if h.lacking != nil {
			checks.add(verdict.Unknown, "completeness", "%v", h.lacking)
		}
		if len(h.entries) == 0 {
			continue
		} else if len(own) == 0 {
			own = h.entries
		}
		examined := l.examine(ctx, &checks, Stream{Name: streamName(&own[0].Leaf), ID: id, Trusted: trusted}, h.entries, rules)
		lease, state := describeLease(own, trusts, now)
		if leases = append(leases, lease); state.State != wcm.Ended && !state.Overdue(now) { // That has a finding.
			checks.add(verdict.Unknown, examined.Name, "%s is %s: no termination is anchored", examined.Name, lease.Status)
		}
		if limit, delay := floors.MaxStopDelay.Or(0), state.Wiped.Sub(state.Deadline()); limit > 0 && lease.Trusted && state.State >= wcm.Wiped {
			if !state.Wiped.IsZero() && !state.Deadline().IsZero() && delay > limit {
				checks.add(verdict.Fail, examined.Name, "the key outlived %s by %s, but the limit is %s (max_stop_delay)", examined.Name, delay, limit)
			} else if state.Cadence == 0 {
				checks.add(verdict.Unknown, examined.Name, "the stop delay is bounded, but %s states no cadence", examined.Name)
			}
		}
	}
	checks.flush()
	if floors.Time != 0 || floors.Stop != 0 {
		report.Caveat("the time and stop floors were not checked")
		report.Skip("time_floor and stop_floor, which the log does not publish: recover each lease and verify it")
	}
	switch {
	case len(leases) == 0:
		report.Unknown("leases", "the log holds no lease for the weights %.80q", weights)
	case len(trusted) == 0:
		report.Unknown("signers", "no key is pinned (--key, or lease_keys in the trust file), so nothing says whose leases these are")
	case report.Verdict() == verdict.Pass:
		report.Pass("leases", "%d, each by a trusted signer, whole, and ending in a completed wipe and termination", len(leases))
	}
	report.Claim = fmt.Sprintf("every copy that the log knows of is wiped: %s, none still open", counted(len(leases), "lease"))
	report.Skip("copies whose leases were never anchored in this log")
	report.Skip("how the keys were erased: the records are the signers' own account")
	return report, leases, nil
}

func describeLease(entries []entry.Logged, trusts func(Key) bool, now time.Time) (HeldLease, history.Lease) {
	line := history.Timeline(entries)
	state := history.LeaseOf(line)
	lease := HeldLease{Stream: line[0].Stream, Signer: entries[0].Signer, Trusted: trusts(entries[0].Signer), Records: len(line)}
	lease.Status = state.Status(now, history.Findings(entries, history.Rules{Trusted: trusts})...)
	if !state.Started.IsZero() {
		lease.Started = history.Stamp(state.Started)
	}
	if !state.Wiped.IsZero() {
		lease.Wiped = history.Stamp(state.Wiped)
	}
	if delay, known := state.StopDelay(); known {
		lease.StopDelay = new(delay.Seconds())
	}
	return lease, state
}
