package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

const maxBranches = 16

// Recover fetches the signed objects of one stream from the log's archive, checks
// each against its proved leaf and its signature, and returns them as the SDK
// would have saved them. A forked stream gives one file for each branch.
//
// The report is that of [Log.History], with the state of the archive and without
// deadlines and delays. An object that is missing or false is left out of its file.
func (l *Log) Recover(ctx context.Context, subject Subject, trust *Trust, now time.Time) (*verdict.Report, [][]byte, error) {
	if l.Client == nil || l.Client.AuditToken == "" {
		return nil, nil, errors.New("recovery needs the log online and its auditor token (--audit-token-file)")
	}
	report, streams, err := l.survey(ctx, new(verdict.Report), subject, trust, now, history.Rules{})
	switch {
	case err != nil:
		return nil, nil, err
	case len(streams) > 1:
		return nil, nil, fmt.Errorf("that names %d streams, and recovery takes one: choose with --stream, such as %s", len(streams), streams[0].ID)
	case len(streams) == 0:
		if report.Verdict() == verdict.Pass {
			report.Unknown("archive", "the log holds nothing to recover")
		}
		return report, nil, nil
	}
	stream, trusts := streams[0], edsig.Among(streams[0].Trusted)
	line := history.Timeline(without(stream.Entries, func(e entry.Logged) bool {
		return !trusts(e.Signer) && (len(stream.Trusted) > 0 || l.ignores(e.Signer))
	}))
	if len(stream.Trusted) == 0 {
		report.Unknown("signers", "no key is pinned (--key), so nothing says whose evidence this is")
	}
	objects := l.fetchObjects(ctx, report, line)
	var files [][]byte
	for _, branch := range branches(report, line) {
		var saved [][]byte
		for _, e := range branch {
			if objects[e] != nil {
				saved = append(saved, objects[e])
			}
		}
		if len(saved) == 1 && branch[0].Kind == entry.Sweep {
			files = append(files, append(saved[0], '\n'))
		} else if len(saved) > 0 {
			files = append(files, slices.Concat([]byte("[\n"), bytes.Join(saved, []byte(",\n")), []byte("\n]\n")))
		}
	}
	report.Claim = fmt.Sprintf("%s is recovered: %s, which is all that the log holds", stream.Name, counted(len(line), "signed object"))
	return report, files, nil
}

// fetchObjects returns the objects that the archive has, as their signers saved them.
func (l *Log) fetchObjects(ctx context.Context, report *verdict.Report, line []*entry.Logged) map[*entry.Logged][]byte {
	saved, failures := make([][]byte, len(line)), make([]error, len(line))
	checks, objects := limitedChecks{report: report}, make(map[*entry.Logged][]byte, len(line))
	var checking errgroup.Group
	checking.SetLimit(runtime.GOMAXPROCS(0))
	for done := 0; done < len(line); {
		fetched, err := l.fetch(ctx, line[done:])
		if err != nil {
			report.Unknown("archive", "%v", err)
			break
		}
		first := done
		done += len(fetched)
		checking.Go(func() error {
			checked, faults := checkObjects(line[first:], fetched)
			for i, err := range faults {
				if failures[first+i] = err; err == nil {
					saved[first+i], failures[first+i] = asSaved(&checked[i])
				}
			}
			return nil
		})
	}
	_ = checking.Wait() // Each failure concerns one entry.
	for i, err := range failures {
		if saved[i] != nil {
			objects[line[i]] = saved[i]
		} else if errors.Is(err, client.ErrFalseAnswer) {
			checks.add(verdict.Fail, "archive", "the log is at fault, not the runtime: %v", err)
		} else if err != nil {
			checks.add(verdict.Unknown, "archive", "%v", err)
		}
	}
	checks.flush()
	if len(objects) == len(line) {
		report.Pass("archive", "%d fetched, each matching its leaf and validly signed", len(line))
	} else {
		report.Unknown("archive", "only %d of %d objects were recovered", len(objects), len(line))
	}
	return objects
}

func asSaved(object *entry.Object) ([]byte, error) {
	if object.Leaf.Kind == entry.Root {
		return object.Canonical, nil
	}
	return wcm.AsSaved(object.Canonical)
}

// branches splits a timeline into the histories that it holds, the longest first.
func branches(report *verdict.Report, line []*entry.Logged) (all [][]*entry.Logged) {
	covered := map[*entry.Logged]bool{}
	for tip := range slices.Backward(line) {
		if covered[line[tip]] {
			continue
		} else if len(all) == maxBranches {
			report.Unknown("archive", "only the first %d branches are given", maxBranches)
			break
		}
		branch := []*entry.Logged{line[tip]}
		for _, e := range slices.Backward(line[:tip]) {
			next := branch[len(branch)-1]
			adjacent := e.Kind == entry.Record && e.Position.Sequence+1 == next.Position.Sequence
			if e.Position != next.Position && (!adjacent || history.LinksTo(&next.Leaf, &e.Leaf)) {
				branch = append(branch, e)
			}
		}
		for _, e := range branch {
			covered[e] = true
		}
		slices.Reverse(branch)
		all = append(all, branch)
	}
	return all
}
