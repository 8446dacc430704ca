package checkpoint

import (
	"slices"
	"time"
)

// A group is a node of the quorum tree. One without members is a witness's key.
type group struct {
	threshold int
	members   []*group
	witness   int    // Index into Policy.Witnesses.
	keyName   string // Set where the node stands for a single witness.
}

// add adds a member. With merge, a witness's further keys become alternatives to its first.
func (g *group) add(member *group, merge bool) {
	if len(g.members) == 0 {
		g.keyName = member.keyName
	} else if g.keyName != member.keyName {
		g.keyName = ""
	}
	i := slices.IndexFunc(g.members, func(m *group) bool { return m.keyName == member.keyName })
	if merge && member.keyName != "" && i >= 0 {
		g.members[i] = &group{threshold: 1, members: []*group{g.members[i], member}, keyName: member.keyName}
	} else {
		g.members = append(g.members, member)
	}
}

// absent is the time of a witness that has not cosigned.
const absent = -1

// metAt returns the latest time such that the cosignatures made then or later
// satisfy g, or absent. Witnesses whose clocks run ahead cannot raise it unless
// they are a quorum themselves.
func (g *group) metAt(times []int64) int64 {
	if g.members == nil {
		return times[g.witness]
	}
	met := make([]int64, len(g.members))
	for i, member := range g.members {
		met[i] = member.metAt(times)
	}
	slices.Sort(met)
	return met[len(met)-g.threshold]
}

// splits reports whether two sets of witnesses with none in common can both satisfy g.
func (g *group) splits() bool {
	votes := len(g.members)
	for _, member := range g.members {
		if member.splits() {
			votes++
		}
	}
	return g.keyName == "" && votes >= 2*g.threshold
}

// HasQuorum is false under `quorum none`.
func (p *Policy) HasQuorum() bool { return p.quorum != nil }

// HasDisjointQuorums reports whether two quorums can share no witness. A log
// could then have two histories cosigned although every witness is honest.
func (p *Policy) HasDisjointQuorums() bool { return p.quorum != nil && p.quorum.splits() }

// SatisfiedBy reports whether the witnesses chosen from p.Witnesses are a quorum.
func (p *Policy) SatisfiedBy(chosen func(Witness) bool) bool {
	times := make([]int64, len(p.Witnesses))
	for i, witness := range p.Witnesses {
		if !chosen(witness) {
			times[i] = absent
		}
	}
	return p.quorum == nil || p.quorum.metAt(times) != absent
}

// unixTime stops at the end of the year 9999: later times overflow or cannot be printed.
func unixTime(seconds int64) time.Time { return time.Unix(min(seconds, 253402300799), 0).UTC() }
