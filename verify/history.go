package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
)

// History proves all that the log holds on a subject, and judges it by its
// findings. The streams are also appended to l.Examined, and the proof to l.Histories.
//
// Where trust pins keys for a stream's kind, only their entries can make it FAIL.
// Where it pins none, each signer is judged by itself.
func (l *Log) History(ctx context.Context, subject Subject, trust *Trust, now time.Time) (*verdict.Report, []Examined, error) {
	report := new(verdict.Report)
	return l.survey(ctx, report, subject, trust, now, history.Rules{Now: now, MaxDelay: l.delayLimit(report)})
}

func (l *Log) survey(ctx context.Context, report *verdict.Report, subject Subject, trust *Trust, now time.Time, rules history.Rules) (*verdict.Report, []Examined, error) {
	keys, devices, err := subject.resolve()
	if err != nil {
		return nil, nil, err
	}
	proved := l.lookup(ctx, report, now, query{keys: keys, more: keysBehind})
	if proved == nil {
		return report, nil, nil
	}
	checks := limitedChecks{report: report}
	var streams []Examined
	entries, signersOf := 0, trust.signers()
	for _, id := range streamsOf(proved, report, keys) {
		h := l.gather(proved, id, func(Key) bool { return true })
		if h.lacking != nil {
			checks.add(verdict.Unknown, "completeness", "%v", h.lacking)
		}
		if len(h.entries) == 0 {
			continue
		}
		stream := Stream{Name: streamName(&h.entries[0].Leaf), ID: id}
		if stream.Trusted, rules.Trusted = signersOf(h.entries[0].Kind, devices[id]); len(stream.Trusted) == 0 {
			report.Skip("whose keys signed the entries: none is pinned (--key)")
		}
		streams = append(streams, l.examine(ctx, &checks, stream, h.entries, rules))
		entries += len(h.entries)
	}
	checks.flush()
	report.Claim = fmt.Sprintf("the log holds %s in %s, and they show nothing wrong", counted(entries, "signed object"), counted(len(streams), "stream"))
	if entries == 0 {
		report.Claim = "the log proves that it holds nothing on this"
	}
	return report, streams, nil
}

// signers returns a function from a kind of evidence to the keys that are pinned for it, and a test for those.
func (t *Trust) signers() func(kind entry.Kind, device string) (Keys, func(Key) bool) {
	isLeaseKey, isSweepKey, rootKeys := edsig.Among(t.LeaseKeys), edsig.Among(t.SweepKeys), t.RootKeys.lookup()
	return func(kind entry.Kind, device string) (Keys, func(Key) bool) {
		switch kind {
		case entry.Record:
			return t.LeaseKeys, isLeaseKey
		case entry.Sweep:
			return t.SweepKeys, isSweepKey
		default:
			keys := rootKeys(device)
			return keys, func(key Key) bool { return slices.Contains(keys, key) }
		}
	}
}

// keysBehind names the streams in a signer's list, and the signers of sweeps, so
// that a saved history serves every check of what it holds.
func keysBehind(unverified *history.History) (keys []history.Key) {
	for _, list := range unverified.Lists {
		for _, item := range list.Entries {
			if list.Key.Kind == history.Pair || list.Key.Kind == history.Model {
				break
			}
			switch leaf, _ := entry.Parse(item.Leaf); {
			case list.Key.Kind == history.Signer:
				keys = append(keys, history.StreamKey(leaf.Stream))
			case leaf.Kind == entry.Sweep:
				keys = append(keys, history.SignerKey(leaf.Signer))
			}
		}
	}
	return keys
}

// streamsOf returns, once each, the streams that the keys list.
func streamsOf(proved *history.Proved, report *verdict.Report, keys []history.Key) (streams []entry.Hash) {
	seen := map[entry.Hash]bool{}
	for _, key := range keys {
		firsts, err := proved.List(key)
		if err != nil {
			report.Unknown("completeness", "%v", err)
		}
		for _, first := range firsts {
			if !seen[first.Stream] {
				streams, seen[first.Stream] = append(streams, first.Stream), true
			}
		}
	}
	return streams
}

func streamName(leaf *entry.Leaf) string {
	return fmt.Sprintf("%s %.12s", map[entry.Kind]string{entry.Record: "lease", entry.Sweep: "sweep", entry.Root: "device"}[leaf.Kind], leaf.Stream)
}

// examine turns the findings of a stream's entries into checks. rules.Trusted must test for stream.Trusted.
func (l *Log) examine(ctx context.Context, checks *limitedChecks, stream Stream, entries []entry.Logged, rules history.Rules) Examined {
	heeded := without(entries, func(e entry.Logged) bool { return l.ignores(e.Signer) && !rules.Trusted(e.Signer) })
	examined := Examined{stream, entries, history.Findings(heeded, rules)}
	l.Examined = append(l.Examined, examined)
	l.checkDates(checks.report, stream.Name, heeded)

	byIndex := make(map[uint64]*entry.Logged, len(heeded))
	var strangers []entry.Logged
	for i, e := range heeded { // Each signer's entries come together.
		if byIndex[e.Index] = &heeded[i]; len(stream.Trusted) > 0 && !rules.Trusted(e.Signer) && (i == 0 || heeded[i-1].Signer != e.Signer) {
			strangers = append(strangers, e)
		}
	}
	if len(strangers) > 0 {
		checks.add(verdict.Unknown, stream.Name, "%s", describeStrangers(strangers))
	}
	for _, finding := range examined.Findings {
		first, last := byIndex[finding.Entries[0]], byIndex[finding.Entries[len(finding.Entries)-1]]
		switch v, text := finding.Kind.Verdict(), fmt.Sprintf("%s: %s", finding.Kind, finding.Detail); {
		case len(stream.Trusted) > 0 && !rules.Trusted(last.Signer), v == verdict.Pass:
		case v != verdict.Fail:
			checks.add(v, stream.Name, "%s", text)
		case checks.admit(v):
			l.accuse(ctx, checks.report, stream.Name, text, slices.Compact([]*entry.Logged{first, last})...)
		}
	}
	return examined
}

// limitedChecks keeps a report on thousands of streams readable, without changing its verdict.
type limitedChecks struct {
	report *verdict.Report
	counts map[verdict.Verdict]int
}

const checksPerVerdict = 20

func (c *limitedChecks) admit(v verdict.Verdict) bool {
	if c.counts == nil {
		c.counts = map[verdict.Verdict]int{}
	}
	c.counts[v]++
	return c.counts[v] <= checksPerVerdict
}

func (c *limitedChecks) add(v verdict.Verdict, name, format string, args ...any) {
	if c.admit(v) {
		c.report.Add(v, name, format, args...)
	}
}

func (c *limitedChecks) flush() {
	for _, v := range []verdict.Verdict{verdict.Fail, verdict.Unknown} {
		if more := c.counts[v] - checksPerVerdict; more > 0 {
			c.report.Add(v, "others", "%d more with this verdict", more)
		}
	}
}
