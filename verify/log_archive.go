package verify

import (
	"context"
	"errors"
	"fmt"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
)

// object fetches an entry's signed object from the archive, and checks it against
// the leaf and its signature. If either fails, the error wraps client.ErrFalseAnswer.
func (l *Log) object(ctx context.Context, e *entry.Logged) (*entry.Object, error) {
	data, err := l.Client.Object(ctx, e.Index)
	if err != nil {
		return nil, fmt.Errorf("the archive did not give entry %d: %w", e.Index, err)
	}
	object, err := entry.ParseObject(data)
	if err != nil { // As likely a proxy's page as the log's answer.
		return nil, fmt.Errorf("the archive gave no signed object for entry %d: %w", e.Index, err)
	}
	if err = object.Verify(); err == nil && !object.Matches(&e.Leaf) {
		err = errors.New("the object says something else")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: its archive does not back %s: %w", client.ErrFalseAnswer, history.Describe(e), err)
	}
	return object, nil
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
		if _, err := l.object(ctx, e); errors.Is(err, client.ErrFalseAnswer) {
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
