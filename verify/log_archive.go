package verify

import (
	"context"
	"errors"
	"fmt"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
)

var errNotArchived = errors.New("it was erased or never kept")

// fetch returns what the archive gives for the first of some entries, unchecked.
func (l *Log) fetch(ctx context.Context, entries []*entry.Logged) ([][]byte, error) {
	indices := make([]uint64, min(len(entries), entry.MaxFetchItems))
	for i := range indices {
		indices[i] = entries[i].Index
	}
	objects, err := l.Client.Objects(ctx, indices)
	if err != nil {
		return nil, notGiven(entries[0], err)
	}
	return objects, nil
}

func notGiven(e *entry.Logged, cause error) error {
	return fmt.Errorf("the archive did not give entry %d: %w", e.Index, cause)
}

// checkObjects holds each object that was fetched against its signature and its
// entry's leaf. If either fails, its error wraps client.ErrFalseAnswer.
func checkObjects(entries []*entry.Logged, fetched [][]byte) ([]entry.Object, []error) {
	objects, faults := make([]entry.Object, len(fetched)), make([]error, len(fetched))
	for i, data := range fetched {
		if data == nil {
			faults[i] = notGiven(entries[i], errNotArchived)
		} else if object, err := entry.ParseObject(data); err != nil { // As likely a proxy's page as the log's answer.
			faults[i] = fmt.Errorf("the archive gave no signed object for entry %d: %w", entries[i].Index, err)
		} else {
			objects[i] = *object
		}
	}
	for i, err := range edsig.VerifyAll(entry.AppendClaims(nil, objects)) {
		if err == nil && !objects[i].Matches(&entries[i].Leaf) {
			err = errors.New("the object says something else")
		}
		if err != nil && faults[i] == nil {
			faults[i] = fmt.Errorf("%w: its archive does not back %s: %w", client.ErrFalseAnswer, history.Describe(entries[i]), err)
		}
	}
	return objects, faults
}

// backs returns why the archive does not back an entry, or nil.
func (l *Log) backs(ctx context.Context, e *entry.Logged) error {
	entries := []*entry.Logged{e}
	fetched, err := l.fetch(ctx, entries)
	if err != nil {
		return err
	}
	_, faults := checkObjects(entries, fetched)
	return faults[0]
}

// accuse records a FAIL that rests on some entries, and says on whose word. If the
// log cannot back them with the signer's signatures, the FAIL is the log's.
func (l *Log) accuse(ctx context.Context, report *verdict.Report, name, charge string, entries ...*entry.Logged) {
	if l.Client == nil || l.Client.AuditToken == "" {
		report.Fail(name, "%s (on the log's word)", charge)
		report.Skip("the signatures behind the log's entries: that takes the log online and its auditor token (--audit-token-file)")
		return
	}
	for _, e := range entries {
		if err := l.backs(ctx, e); errors.Is(err, client.ErrFalseAnswer) {
			report.Fail(checkHistory, "the log is at fault, not the runtime: %v", err)
			return
		} else if err != nil {
			report.Fail(name, "%s (on the log's word)", charge)
			report.Skip("the signatures behind the log's entries: " + err.Error())
			return
		}
	}
	report.Fail(name, "%s (proved by the signer's own signature)", charge)
}
