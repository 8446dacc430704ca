package vstd

import (
	"errors"
	"fmt"
	"slices"
)

// Accounting is what one execution used, on some devices, as seen at one time.
type Accounting struct {
	ID          string     `vstd:"observation_id"`
	ExecutionID string     `vstd:"execution_id"`
	ScopeIDs    []string   `vstd:"device_scope_ids"`
	ObservedAt  Timestamp  `vstd:"observed_at"`
	Quantities  []Quantity `vstd:"quantities"`
	SourceIDs   []string   `vstd:"evidence_source_ids"`
}

// PayloadDigest is what the EXEC_OBSERVATION event commits to.
func (a *Accounting) PayloadDigest() Digest { return digestOf(a) }

// A Quantity is one measured or estimated amount.
type Quantity struct {
	Name            string    `vstd:"name"`
	Value           Decimal   `vstd:"value"`
	Unit            string    `vstd:"unit"`
	Method          Method    `vstd:"method"`
	SourceID        string    `vstd:"evidence_source_id"`
	Scope           string    `vstd:"scope"`
	Exactness       Exactness `vstd:"exactness"`
	Uncertainty     string    `vstd:"uncertainty?"`
	VendorExtension string    `vstd:"vendor_extension?"`
}

func (q *Quantity) check() error {
	counted := q.Method == "HARDWARE_COUNTER" || q.Method == "FIRMWARE_COUNTER" || q.Method == "COMPILER_EXACT"
	if q.Exactness == exact && !counted {
		return fmt.Errorf("the method %s cannot be %s", q.Method, exact)
	}
	if q.Method == "CAPACITY_TIME_UPPER_BOUND" && q.Exactness != "UPPER_BOUND" {
		return errors.New("the method CAPACITY_TIME_UPPER_BOUND gives only an UPPER_BOUND")
	}
	return nil
}

func (r *receiptChecker) checkAccounting() {
	inScope := r.scopes()
	for _, accounting := range r.receipt.Accounting {
		s := r.about(R10, r.accounting.kind, accounting.ID)
		r.sources.resolve(s, accounting.SourceIDs...)
		if execution := r.executions.resolve(s, accounting.ExecutionID); execution != nil {
			for _, scope := range accounting.ScopeIDs {
				if !inScope(execution, scope) {
					s.breaks("counts on %.100q, where its execution did not run", scope)
				}
			}
		}
		sources := setOf(accounting.SourceIDs...)
		for _, quantity := range accounting.Quantities {
			if !sources.has(quantity.SourceID) {
				s.breaks("takes %.100q from source %.100q, which it does not list", quantity.Name, quantity.SourceID)
			}
		}
	}
}

// scopes returns a test for whether an execution ran on a logical or physical device.
func (r *receiptChecker) scopes() func(*Execution, string) bool {
	ranOn, children := map[pair]bool{}, map[string][]string{}
	for i := range r.receipt.Executions {
		for _, id := range r.receipt.Executions[i].LogicalIDs {
			ranOn[pair{r.receipt.Executions[i].ID, id}] = true
		}
	}
	for link := range r.parents {
		children[link[1]] = append(children[link[1]], link[0])
	}
	viaChild := map[pair]bool{}
	return func(execution *Execution, scope string) bool {
		question := pair{execution.ID, scope}
		if answer, known := viaChild[question]; known || ranOn[question] {
			return answer || !known
		}
		// Walking the shorter list keeps wide executions on many-parted devices cheap.
		candidates := children[scope]
		if len(execution.LogicalIDs) < len(candidates) {
			candidates = execution.LogicalIDs
		}
		viaChild[question] = slices.ContainsFunc(candidates, func(id string) bool {
			return ranOn[pair{execution.ID, id}] && r.parents.has(pair{id, scope})
		})
		return viaChild[question]
	}
}
