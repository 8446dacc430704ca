package vstd

import (
	"slices"

	"github.com/anchord/anchord/verdict"
)

// checkLoggedAnchors applies S1: to the verifier's anchors, and to an anchor file's own.
func (c *checker) checkLoggedAnchors(evidence *Evidence) {
	if evidence.Kind == AnchorFile && len(evidence.Anchors) == 0 {
		c.warn(S1, "the anchor file lists no anchors")
	}
	anchors := slices.Concat(c.Anchors, evidence.Anchors)
	if len(anchors) == 0 {
		return
	}
	byID, roots := make(map[string]*Anchor, len(anchors)), make(map[place]Digest, len(anchors))
	devices := setOf(evidence.Devices()...)
	for i := range anchors {
		anchor := &anchors[i]
		name := place{"the logged anchor", anchor.Device, anchor.Position}
		c.explain(S1, c.judgeAnchor(anchor), name, &anchor.Signature)
		if root, ok := roots[name]; ok && root != anchor.RollingRoot {
			c.fail(S1, "fork: %s has two different roots", name)
		} else if same := byID[anchor.ID]; same != nil && *same != *anchor {
			c.fail(S1, "the id %.100q is given to two different anchors", anchor.ID)
		}
		byID[anchor.ID], roots[name] = anchor, anchor.RollingRoot
		if evidence.Kind != AnchorFile && devices.has(anchor.Device) {
			c.mustContain(S1, name, anchor.RollingRoot, c.Prefix)
		}
	}
	for _, record := range evidence.Records {
		for _, listed := range record.Anchors {
			if logged := byID[listed.ID]; logged != nil && *logged != listed {
				c.fail(S1, "%s differs from the logged anchor with its id", listed.place())
			}
		}
	}
}

// mustContain reports whether the device's record has this root in this place.
func (c *checker) mustContain(rule Rule, known place, root Digest, mayStopShort bool) bool {
	var events Timeline
	if record := c.records[known.device]; record != nil {
		events = record.Timeline
	}
	switch event := events.At(known.Position); {
	case event != nil && event.RollingRoot == root:
		return true
	case event != nil:
		c.fail(rule, "fork or reset: the history has another root than %s", known)
	case mayStopShort && events.endsBefore(known.Position):
		c.warn(rule, "this copy ends before %s", known)
	default:
		c.fail(rule, "deletion: the history lacks %s", known)
	}
	return false
}

// checkPriorHistory applies the part of S2 that is about events.
func (c *checker) checkPriorHistory(evidence *Evidence) {
	if c.Prior == nil {
		return
	}
	if (c.Prior.Kind == AnchorFile) != (evidence.Kind == AnchorFile) {
		c.warn(S2, "the %s cannot be compared with the %s accepted earlier", evidence.Kind, c.Prior.Kind)
		return
	}
	listed := setOf(evidence.Anchors...)
	for _, anchor := range c.Prior.Anchors {
		if !listed.has(anchor) {
			c.fail(S2, "deletion: %s was accepted earlier, and is now gone or changed", anchor.place())
		}
	}
	devices := setOf(evidence.Devices()...)
	for _, record := range c.Prior.Records {
		if !devices.has(record.Device) {
			c.warn(S2, "the history of %.100q was accepted earlier, and this evidence is not about that device", record.Device)
			continue
		}
		for _, event := range record.Events {
			if !c.mustContain(S2, place{"the accepted event", record.Device, event.Position}, event.RollingRoot, false) {
				break // All that follows differs for the same reason.
			}
		}
	}
}

// checkReplay applies the part of S2 that is about receipts.
func (r *receiptChecker) checkReplay() {
	if r.Prior == nil || r.Prior.Receipt == nil || r.Prior.Receipt.Digest() == r.digest {
		return
	}
	prior := r.Prior.Receipt
	if prior.ID == r.receipt.ID {
		r.fail(S2, "replay: a different receipt with the id %.100q was accepted earlier", prior.ID)
	}
	ids, nonces := set[string]{}, prior.Nonces()
	for _, challenge := range prior.Challenges {
		ids.add(challenge.ID)
	}
	// An unverified answer is not enough, since the host can write one itself.
	fresh := verdict.Fail
	for _, a := range r.attestations {
		if !ids.has(a.ChallengeID) && !nonces[a.nonce] {
			if a.judgement == verified {
				return
			}
			fresh = verdict.Unknown
		}
	}
	if len(r.attestations) > 0 {
		r.add(fresh, S2, "replay: no verified attestation answers a challenge that is new since the accepted receipt")
	}
}
