package vstd

import (
	"fmt"

	"github.com/anchord/anchord/verdict"
)

// A Rule is a rule's number and what it is about.
type Rule string

// The rules for continuity records (C) and receipts (R), and the strict rules (S).
const (
	C1  Rule = "C1 one device"
	C2  Rule = "C2 declared epochs"
	C3  Rule = "C3 unique events"
	C4  Rule = "C4 epoch order"
	C5  Rule = "C5 clock"
	C6  Rule = "C6 epoch opener"
	C7  Rule = "C7 first sequence"
	C8  Rule = "C8 next sequence"
	C9  Rule = "C9 chain"
	C10 Rule = "C10 signatures"
	C11 Rule = "C11 reset link"
	C12 Rule = "C12 listed anchors"
	C13 Rule = "C13 anchored reset"
	C14 Rule = "C14 reset's anchor"

	R1  Rule = "R1 digest and ids"
	R2  Rule = "R2 identities"
	R3  Rule = "R3 partitions"
	R4  Rule = "R4 sources"
	R5  Rule = "R5 challenges"
	R6  Rule = "R6 attestations"
	R7  Rule = "R7 topology"
	R8  Rule = "R8 executions"
	R9  Rule = "R9 event binding"
	R10 Rule = "R10 accounting"
	R11 Rule = "R11 provider evidence"
	R13 Rule = "R13 manifests"
	R14 Rule = "R14 fleet observations"
	R15 Rule = "R15 claims"

	S1 Rule = "S1 logged anchors"
	S2 Rule = "S2 retained state"
	S3 Rule = "S3 key ownership"
	S4 Rule = "S4 lack of access"
	S5 Rule = "S5 nonces"
	S6 Rule = "S6 signed capabilities"
	S7 Rule = "S7 coverage"
	S8 Rule = "S8 device agreement"
	S9 Rule = "S9 firmware"

	// OwnNonce is the verifier's demand that its own challenge was answered.
	OwnNonce Rule = "nonce"
	// Aggregation is the check that totals count nothing twice.
	Aggregation Rule = "totals"
)

// A Problem is a broken rule. An error is a FAIL, and a gap or warning an UNKNOWN.
type Problem struct {
	Rule    Rule
	Verdict verdict.Verdict
	Detail  string
	// More is how many further problems of this rule and verdict are not listed.
	More int
}

// Problems lists the first few problems of each rule and verdict, and counts the rest.
type Problems []Problem

const listedPerRule = 3

// Verdict is the worst verdict among the problems, or PASS if there are none.
func (p Problems) Verdict() verdict.Verdict {
	worst := verdict.Pass
	for _, problem := range p {
		worst = verdict.Worst(worst, problem.Verdict)
	}
	return worst
}

func (p *Problems) add(v verdict.Verdict, rule Rule, format string, args ...any) {
	listed := 0
	for i := range *p {
		if problem := &(*p)[i]; problem.Rule == rule && problem.Verdict == v {
			if listed++; listed == listedPerRule {
				problem.More++
				return
			}
		}
	}
	*p = append(*p, Problem{Rule: rule, Verdict: v, Detail: fmt.Sprintf(format, args...)})
}

func (p *Problems) fail(rule Rule, format string, args ...any) {
	p.add(verdict.Fail, rule, format, args...)
}
func (p *Problems) warn(rule Rule, format string, args ...any) {
	p.add(verdict.Unknown, rule, format, args...)
}

// A label names an item in a message. It is formatted only if the message is listed.
type label struct{ kind, id string }

func (l label) String() string { return fmt.Sprintf("%s %.100q", l.kind, l.id) }

// A place names an event or anchor by its position.
type place struct {
	kind, device string
	Position
}

func (p place) String() string {
	return fmt.Sprintf("%s of %.100q at %s", p.kind, p.device, p.Position)
}

type set[T comparable] map[T]struct{}

func setOf[T comparable](items ...T) set[T] {
	s := make(set[T], len(items))
	for _, item := range items {
		s.add(item)
	}
	return s
}

// add reports whether the item is new.
func (s set[T]) add(item T) bool {
	before := len(s)
	s[item] = struct{}{}
	return len(s) > before
}

func (s set[T]) has(item T) bool {
	_, ok := s[item]
	return ok
}

// A pair is two related ids, such as a logical device and one of its parents.
type pair [2]string
