package verdict

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A Check is one question that was asked of the evidence, and its answer.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

// A Fact is something the evidence shows that does not bear on the verdict.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Report is the answer to one verification. Its verdict is derived from its
// checks and cannot be set.
type Report struct {
	// Claim is the headline of a PASS: what has been proved.
	Claim string
	// Caveats are limits grave enough to stand in the headline.
	Caveats    []string
	Checks     []Check
	Facts      []Fact
	NotChecked []string
}

// Add records a check.
func (r *Report) Add(v Verdict, name, format string, args ...any) {
	r.Checks = append(r.Checks, Check{name, v, fmt.Sprintf(format, args...)})
}

// Pass records a check that was proved.
func (r *Report) Pass(name, format string, args ...any) { r.Add(Pass, name, format, args...) }

// Fail records a check that the evidence contradicts.
func (r *Report) Fail(name, format string, args ...any) { r.Add(Fail, name, format, args...) }

// Unknown records a check that could not be decided.
func (r *Report) Unknown(name, format string, args ...any) { r.Add(Unknown, name, format, args...) }

// Note records a fact.
func (r *Report) Note(name, format string, args ...any) {
	r.Facts = append(r.Facts, Fact{name, fmt.Sprintf(format, args...)})
}

// Skip records, once, something that was not checked.
func (r *Report) Skip(what string) { r.NotChecked = appendNew(r.NotChecked, what) }

// Caveat adds, once, a limit to the headline.
func (r *Report) Caveat(limit string) { r.Caveats = appendNew(r.Caveats, limit) }

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// Include records a whole report as one check of r, keeping its limits.
func (r *Report) Include(name string, part *Report) {
	r.Add(part.Verdict(), name, "%s", part.Reason())
	for _, fact := range part.Facts {
		r.Note(name+" "+fact.Name, "%s", fact.Value)
	}
	for _, limit := range part.Caveats {
		r.Caveat(limit)
	}
	for _, what := range part.NotChecked {
		r.Skip(what)
	}
}

// Verdict is the worst verdict among the checks, or Unknown if there are none.
func (r *Report) Verdict() Verdict {
	if len(r.Checks) == 0 {
		return Unknown
	}
	worst := Pass
	for _, check := range r.Checks {
		worst = Worst(worst, check.Verdict)
	}
	return worst
}

// Reason is the claim of a PASS, or else the detail of the first deciding check.
func (r *Report) Reason() string {
	v := r.Verdict()
	if v == Pass {
		return r.Claim
	}
	for _, check := range r.Checks {
		if check.Verdict == v {
			return check.Detail
		}
	}
	return "nothing was checked"
}

// Headline is the reason with, for a PASS, the caveats that limit it.
func (r *Report) Headline() string {
	if r.Verdict() != Pass || len(r.Caveats) == 0 {
		return r.Reason()
	}
	return r.Reason() + " (" + strings.Join(r.Caveats, "; ") + ")"
}

// MarshalJSON writes what anchor-verify --json prints.
func (r *Report) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Verdict    Verdict  `json:"verdict"`
		Headline   string   `json:"headline"`
		Caveats    []string `json:"caveats,omitempty"`
		Checks     []Check  `json:"checks"`
		Facts      []Fact   `json:"facts,omitempty"`
		NotChecked []string `json:"not_checked"`
	}{r.Verdict(), r.Headline(), r.Caveats, append([]Check{}, r.Checks...), r.Facts, append([]string{}, r.NotChecked...)})
}
