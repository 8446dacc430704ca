package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify/audit"
)

// The defaults of a Log's limits.
const (
	DefaultMaxAge   = time.Minute
	DefaultMaxDelay = 10 * time.Minute
)

// A Log is a verifier's view of one anchord log: online through Client, or else
// offline from Histories. [Trust.OpenLog] makes one from a trust file. All the
// answers that one Log accepts online belong to one history of the log.
//
// A Log is not safe for concurrent use. A nil Log is no log at all.
type Log struct {
	Policy *checkpoint.Policy
	Client *client.Client
	// Histories are the saved answers to use offline. Online, each answer is
	// appended, so that [WriteHistories] can save what a verdict rests on.
	Histories []*history.History

	MaxAge   Limit // Of a history, by the witnesses' clocks.
	MaxDelay Limit // From a record's own time until the log has it.
	Ignored  Keys  // Signers whose entries in a stream raise no doubt.
	// Audit, if set, tells which seals are known to be true.
	Audit *audit.State

	// Examined gains each stream that a check has seen in the log, for drawing.
	Examined []Examined

	newest     checkpoint.Checkpoint // The largest tree accepted online.
	newestSeal uint64
	ignores    func(Key) bool // Ignored, as of the last lookup.
}

// Examined is one stream as it was presented and as the log proves it.
type Examined struct {
	Stream
	Entries  []entry.Logged // Whole for the signers that count; the first alone for others.
	Findings []history.Finding
}

// ErrNoLog is returned by checks that cannot do without the log.
var ErrNoLog = errors.New("this check needs the log: give --log-policy FILE and, unless the policy has one, --url URL")

// Names of the checks that are about the log and not about the evidence.
const (
	checkHistory   = "log history"
	checkFreshness = "log freshness"
)

// A query is what to ask the log for.
type query struct {
	keys []history.Key
	// follow accepts the further keys that are worth requests of their own. Nil accepts all.
	follow func(history.Key) bool
	// more names keys that the first answer shows to be needed. It may be nil.
	more func(unverified *history.History) []history.Key
}

// lookup obtains and verifies the lists of some keys, and reports on the answer
// itself. It returns nil if nothing is proved.
func (l *Log) lookup(ctx context.Context, report *verdict.Report, now time.Time, q query) *history.Proved {
	l.ignores = edsig.Among(l.Ignored)
	answer, err := l.obtain(ctx, q)
	if err != nil {
		report.Unknown(checkHistory, "the log's history could not be obtained: %v", err)
	}
	if answer == nil {
		return nil
	}
	proved, err := answer.Verify(l.Policy, now)
	if errors.Is(err, history.ErrInvalid) {
		report.Fail(checkHistory, "%v; this is the fault of the log or of this copy of its answer, not of the runtime", err)
		return nil
	} else if err != nil {
		report.Unknown(checkHistory, "the log's history proves nothing: %v", err)
		return nil
	}
	if err := l.advance(ctx, proved); err != nil {
		addLogError(report, checkHistory, err)
		return nil
	}
	report.Pass(checkHistory, "%s proves what it holds among its first %d entries", proved.Outer.Origin, proved.Sealed.Size)
	l.checkAge(report, proved.AsOf, now)
	l.checkAudited(report, proved)
	return proved
}

// addLogError records a false answer as a FAIL, and a lack of access as UNKNOWN.
func addLogError(report *verdict.Report, name string, err error) {
	if errors.Is(err, client.ErrFalseAnswer) {
		report.Fail(name, "%v", err)
	} else {
		report.Unknown(name, "%v", err)
	}
}

func (l *Log) obtain(ctx context.Context, q query) (*history.History, error) {
	if l.Client == nil {
		if len(l.Histories) == 0 {
			return nil, errors.New("neither the policy nor --url says where the log is, and no --history was given")
		}
		return l.savedFor(q.keys[0]), nil
	}
	answer, err := l.Client.History(ctx, q.follow, q.keys...)
	if err == nil && q.more != nil {
		err = l.Client.ExtendHistory(ctx, answer, q.more(answer)...)
	}
	if answer != nil {
		l.Histories = append(l.Histories, answer)
	}
	return answer, err
}

// advance holds an online answer against all that were accepted before it.
func (l *Log) advance(ctx context.Context, proved *history.Proved) error {
	if l.Client == nil {
		return nil
	}
	var seal uint64
	if proved.Seal != nil {
		seal = proved.Seal.Index
	}
	if l.Audit != nil && l.newest.Size == 0 {
		l.newest, l.newestSeal = l.Audit.Accepted.Checkpoint, l.Audit.LastSeal
	}
	older, newer := l.newest, proved.Outer.Checkpoint
	if older.Size > newer.Size {
		older, newer = newer, older
	}
	if older.Size > 0 {
		proof, err := l.Client.Consistency(ctx, older.Size, newer.Size)
		if err != nil {
			return fmt.Errorf("the log did not prove that its trees of size %d and %d are one history: %w", older.Size, newer.Size, err)
		}
		if err := newer.VerifyConsistency(older, proof); err != nil {
			return fmt.Errorf("%w: it does not fit a checkpoint that was accepted earlier: %w", client.ErrFalseAnswer, err)
		}
	}
	if seal < l.newestSeal {
		return fmt.Errorf("the log answered under its seal at entry %d, but it has a newer one at %d", seal, l.newestSeal)
	}
	l.newest, l.newestSeal = newer, seal
	return nil
}

// unwitnessed says, ahead of every other limit, that the policy asks for no witness.
func unwitnessed(report *verdict.Report, consequence string) {
	caveat := "nothing was witnessed, so " + consequence
	if !slices.Contains(report.Caveats, caveat) {
		report.Caveats = slices.Insert(report.Caveats, 0, caveat)
		report.NotChecked = slices.Insert(report.NotChecked, 0, "whether the log shows everyone the same, current history: the policy says quorum none, and nothing was witnessed")
	}
}

func (l *Log) checkAge(report *verdict.Report, asOf, now time.Time) {
	age, limit := max(now.Sub(asOf), 0), l.MaxAge.Or(DefaultMaxAge)
	switch {
	case !l.Policy.HasQuorum():
		unwitnessed(report, "the history's age is unknown")
	case limit == 0:
		report.Caveat("as of " + history.Stamp(asOf))
		report.Skip("the history's age (--max-age off)")
	case age > limit:
		report.Unknown(checkFreshness, "the history was complete at %s, %s ago, but the limit is %s (--max-age): the log may hold more by now",
			history.Stamp(asOf), age.Round(time.Second), limit)
	default:
		report.Pass(checkFreshness, "by a quorum of witnesses, it was complete at %s, %s ago", history.Stamp(asOf), age.Round(time.Second))
	}
}

func (l *Log) checkAudited(report *verdict.Report, proved *history.Proved) {
	const name, unaudited = "log audit", "that the log's seal matches its entries: the seal was not audited"
	switch seal := proved.Seal; {
	case l.Audit != nil && len(l.Audit.Faults) > 0:
		report.Fail(name, "the log is at fault, not the runtime: %s", l.Audit.Faults[0].Detail)
	case seal == nil:
	case l.Audit == nil:
		report.Skip(unaudited + " (--audit-state)")
	case seal.Index >= l.Audit.Audited:
		report.Skip(fmt.Sprintf("%s, since it is entry %d and the audit ends after %d entries", unaudited, seal.Index, l.Audit.Audited))
	default:
		if found, err := l.Audit.HasSeal(seal); err != nil {
			report.Unknown(name, "the audit's state cannot be read: %v", err)
		} else if found {
			report.Pass(name, "the seal at entry %d was audited: a replay of the log gives the same map", seal.Index)
		} else {
			report.Fail(name, "the log is at fault, not the runtime: it showed its auditor another entry %d than this seal", seal.Index)
		}
	}
}

// checkDates doubts the first entry whose time an audit has shown to be false.
func (l *Log) checkDates(report *verdict.Report, name string, entries []entry.Logged) {
	if l.Audit == nil || l.MaxDelay == Off {
		return
	}
	for _, e := range entries {
		if span, ok := l.Audit.Times.Misdating(e.Index); ok {
			report.Unknown(name, "the log's time for entry %d cannot be believed: %s", e.Index, span.Detail)
			return
		}
	}
}

// delayLimit returns the limit on late anchoring, and says so if there is none.
func (l *Log) delayLimit(report *verdict.Report) time.Duration {
	limit := l.MaxDelay.Or(DefaultMaxDelay)
	if limit == 0 {
		report.Caveat("the history may have been backfilled")
		report.Skip("how promptly the evidence was anchored (--max-delay off)")
	}
	return limit
}
