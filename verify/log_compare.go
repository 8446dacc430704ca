package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// A comparison holds one presented stream against its proved history.
type comparison struct {
	*Log
	*Stream
	ctx    context.Context
	report *verdict.Report
	now    time.Time
	proved *history.Proved

	// anchors has, for each presented leaf, the first entry that agrees with it, or nil.
	anchors []*entry.Logged
}

func (c *comparison) check(aspect string) string { return c.Name + " " + aspect }

func (c *comparison) run() {
	var known []Key
	if signer, signed := c.signer(); signed {
		known = append(known, signer)
	}
	h := c.gather(c.proved, c.ID, c.counts, known...)
	seen := joined(h.entries, h.strangers)
	c.Examined = append(c.Examined, Examined{*c.Stream, seen,
		history.Findings(seen, history.Rules{Now: c.now, MaxDelay: c.MaxDelay.Or(DefaultMaxDelay), Trusted: c.counts})})

	line := history.Timeline(h.entries)
	agreed := c.compare(line, h)
	c.checkSigners(h.strangers, len(line) > 0)
	c.checkDates(c.report, c.check("promptness"), h.entries)
	switch kind := c.Leaves[0].Kind; {
	case !agreed:
	case kind == entry.Sweep:
		c.checkEarlierSweeps()
	case kind == entry.Record:
		c.checkDelay()
		c.checkDeadline(line)
	default:
		c.checkDelay()
	}
}

// differences are the ways in which a log's entries can depart from the presented ones.
type differences struct {
	misquoted *entry.Logged   // It has a presented object's digest, but says something else.
	fork      []*entry.Logged // One that disagrees with presented, or two that disagree with each other.
	presented *entry.Leaf
	missing   []*entry.Logged // At positions that the evidence lacks, before its end.
	beyond    []*entry.Logged // After its end.
}

func (c *comparison) differences(line []*entry.Logged) (d differences) {
	at := make(map[entry.Position]int, len(c.Leaves))
	for i := range slices.Backward(c.Leaves) {
		at[c.Leaves[i].Position] = i
	}
	c.anchors = make([]*entry.Logged, len(c.Leaves))
	head := &c.Leaves[len(c.Leaves)-1]
	forked := func(presented *entry.Leaf, entries ...*entry.Logged) {
		if d.fork == nil {
			d.fork, d.presented = entries, presented
		}
	}
	for n, e := range line {
		i, presented := at[e.Position]
		switch {
		case presented && e.Agrees(&c.Leaves[i]):
			if c.anchors[i] = e; e.Kind != entry.Root && !(&entry.Object{Leaf: c.Leaves[i]}).Matches(&e.Leaf) {
				d.misquoted = e
			}
		case presented:
			forked(&c.Leaves[i], e)
		case n > 0 && line[n-1].Position == e.Position:
			forked(nil, line[n-1], e)
		case e.Position.Compare(head.Position) < 0:
			d.missing = append(d.missing, e)
		default:
			before := head
			if len(d.beyond) > 0 {
				before = &d.beyond[len(d.beyond)-1].Leaf
			}
			if e.Kind == entry.Record && e.Position.Sequence == before.Position.Sequence+1 && !history.LinksTo(&e.Leaf, before) {
				forked(before, e)
			}
			d.beyond = append(d.beyond, e)
		}
	}
	return d
}

// compare adds the completeness check, and reports whether the log and the evidence tell one story.
func (c *comparison) compare(line []*entry.Logged, h held) (agreed bool) {
	name, d := c.check("completeness"), c.differences(line)
	deleted := d.missing
	if !c.Prefix {
		deleted = append(deleted, d.beyond...)
	}
	switch unanchored := c.unanchoredEnd(); {
	case d.misquoted != nil:
		c.report.Fail(checkHistory, "the log is at fault, not the runtime: %s names the presented object but misstates it", history.Describe(d.misquoted))
	case d.fork != nil:
		c.accuse(c.ctx, c.report, name, describeFork(d.presented, d.fork), d.fork...)
	case len(deleted) > 0:
		c.accuse(c.ctx, c.report, name, describeDeletion(deleted), deleted[0])
	case h.lacking != nil:
		c.report.Unknown(name, "%v", h.lacking)
	case len(line) == 0 && len(h.strangers) > 0:
		c.report.Unknown(name, "the log holds nothing for this %s from a trusted signer, only from %s", c.Name, h.strangers[0].Signer)
	case len(line) == 0:
		c.report.Unknown(name, "the log holds nothing for this %s: it was never anchored here", c.Name)
	case len(d.beyond) > 0:
		c.report.Unknown(name, "this copy is behind: the log goes on with %s%s", history.Describe(d.beyond[0]), andMore(len(d.beyond)-1))
		return true
	case unanchored != nil:
		c.report.Unknown(name, "%s is not anchored, so another could have been signed in its place, or more after it", history.Name(unanchored))
		return true
	default:
		c.report.Pass(name, "the log holds nothing else for it, and its end is anchored: %s", history.Describe(line[len(line)-1]))
		return true
	}
	return false
}

// unanchoredEnd returns the head, or the last root of an earlier epoch, if the log lacks it.
func (c *comparison) unanchoredEnd() *entry.Leaf {
	for i := range slices.Backward(c.Leaves) {
		if c.anchors[i] == nil && (i == len(c.Leaves)-1 || c.Leaves[i+1].Position.Epoch != c.Leaves[i].Position.Epoch) {
			return &c.Leaves[i]
		}
	}
	return nil
}

func describeFork(presented *entry.Leaf, entries []*entry.Logged) string {
	held := history.Describe(entries[0])
	switch {
	case presented == nil:
		return fmt.Sprintf("the history was forked: the log holds both %s and %s", held, history.Describe(entries[1]))
	case presented.Kind == entry.Sweep:
		return fmt.Sprintf("the nonce was answered twice: the log also holds %s%s", held, prefixed(", which ", history.SweepFailure(&entries[0].Leaf)))
	case presented.Kind == entry.Root:
		return fmt.Sprintf("the device's history was reset or rewritten: %s is not the presented one", held)
	case presented.Position != entries[0].Position:
		return fmt.Sprintf("the history was forked: the log holds %s, which continues another record than %s", held, history.Name(presented))
	default:
		return fmt.Sprintf("the history was forked or rewritten: the presented %s is not the log's %s", history.Name(presented), held)
	}
}

func describeDeletion(deleted []*entry.Logged) string {
	return fmt.Sprintf("evidence was deleted: the log holds %s%s, which the presented history lacks", history.Describe(deleted[0]), andMore(len(deleted)-1))
}

func andMore(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", count)
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func (c *comparison) checkSigners(strangers []entry.Logged, anchored bool) {
	if signer, signed := c.signer(); signed && anchored && len(c.Trusted) > 0 && !slices.Contains(c.Trusted, signer) {
		c.report.Unknown(c.check("signers"), "it was anchored by %s, which is not trusted", signer)
	}
	if len(strangers) > 0 {
		c.report.Unknown(c.check("signers"), "%s", describeStrangers(strangers))
	}
}

func describeStrangers(strangers []entry.Logged) string {
	return fmt.Sprintf("the stream has entries from %s%s, neither trusted nor listed in ignored_keys, starting with %s",
		strangers[0].Signer, andMore(len(strangers)-1), history.Describe(&strangers[0]))
}

// checkDelay judges every record, and those of a device's events that were anchored.
func (c *comparison) checkDelay() {
	limit := c.delayLimit(c.report)
	var chain []*entry.Logged
	for i, leaf := range c.Leaves {
		if leaf.LoggedAt = (time.Time{}); c.anchors[i] != nil {
			leaf.LoggedAt = c.anchors[i].LoggedAt
		} else if leaf.Kind == entry.Root {
			continue
		}
		chain = append(chain, &entry.Logged{Leaf: leaf})
	}
	ahead := slices.IndexFunc(chain, func(e *entry.Logged) bool { return !e.LoggedAt.IsZero() && e.OccurredAt.Sub(e.LoggedAt) > limit })
	switch late := history.LateRuns(chain, limit); {
	case limit == 0 || !slices.ContainsFunc(c.anchors, func(e *entry.Logged) bool { return e != nil }):
	case len(late) > 0:
		c.report.Unknown(c.check("promptness"), "%s (--max-delay): until then it could have been rewritten", late[0])
	default:
		c.report.Pass(c.check("promptness"), "what is anchored reached the log within %s of its own time", limit)
		if ahead >= 0 {
			c.report.Caveat("the signer's clock is ahead of the log's")
			c.report.Note(c.check("clock"), "%s is dated %s after the log received it", history.Name(&chain[ahead].Leaf),
				chain[ahead].OccurredAt.Sub(chain[ahead].LoggedAt).Round(time.Second))
		}
	}
}

func (c *comparison) checkDeadline(line []*entry.Logged) {
	lease := history.Lease{Cadence: c.Cadence}
	for i := range c.Leaves {
		lease.Add(&c.Leaves[i])
	}
	for _, e := range line {
		if e.Position.Compare(c.Leaves[len(c.Leaves)-1].Position) > 0 {
			lease.Add(&e.Leaf)
		}
	}
	switch name := c.check("deadline"); {
	case lease.State == wcm.Ended:
	case lease.Deadline().IsZero():
		c.report.Skip("whether the lease is past its deadline: it states no cadence (--cadence)")
	case lease.PastDeadline(c.now):
		c.report.Unknown(name, "the right to the key ended at %s, and the lease has no ending: the key may still be in use", history.Stamp(lease.Deadline()))
	default:
		c.report.Pass(name, "the lease is not past its deadline of %s", history.Stamp(lease.Deadline()))
	}
}

// checkEarlierSweeps looks for a failure that the host answered by asking for a new nonce.
func (c *comparison) checkEarlierSweeps() {
	if c.anchors[0] == nil { // That is already UNKNOWN.
		return
	}
	name := c.check("earlier attempts")
	others, err := c.proved.List(history.SignerKey(c.Leaves[0].Signer))
	if err != nil {
		c.report.Unknown(name, "%v", err)
		return
	}
	failed := slices.IndexFunc(others, func(e entry.Logged) bool { return e.Stream != c.ID && history.SweepFailure(&e.Leaf) != "" })
	if failed >= 0 && others[failed].Index < c.anchors[0].Index {
		c.report.Unknown(name, "the same signer failed before: %s %s", history.Describe(&others[failed]), history.SweepFailure(&others[failed].Leaf))
		return
	}
	c.report.Pass(name, "the log holds no earlier failed sweep by this signer")
	if failed >= 0 {
		c.report.Caveat("a later sweep by this signer failed")
		c.report.Note(c.check("later attempts"), "%s %s", history.Describe(&others[failed]), history.SweepFailure(&others[failed].Leaf))
	}
}
