package vstd

import (
	"cmp"
	"maps"
	"slices"
)

// A Total is the sum of one quantity on one physical device.
type Total struct {
	Device, Name, Unit string
	Value              Decimal
	// Exact says that every part of the sum was counted, and none estimated.
	Exact bool
}

// Each quantity is added once for every device in scope, so a small receipt can ask for a great deal.
const (
	maxAdditions = 1 << 22
	maxTotals    = 1 << 18
)

type sum struct {
	amount
	logical, physical, estimated bool
}

// Totals adds up the accounting for each physical device, exactly, and sorts
// the totals. It checks only that nothing is counted twice; Verify checks that
// the accounting is authentic. There are no totals if there are problems.
func (r *Receipt) Totals() ([]Total, Problems) {
	var problems Problems
	parents, shares := map[string][]string{}, map[string]PPM{}
	for _, device := range r.Logical {
		parents[device.ID] = device.ParentIDs
		for _, parent := range device.ParentIDs {
			shares[parent] += device.Capacity
		}
	}
	problems.checkShares(Aggregation, "logical devices", shares)

	sums, room := map[Total]*sum{}, maxAdditions
	for _, accounting := range r.Accounting {
		for _, quantity := range accounting.Quantities {
			value, ok := quantity.Value.amount()
			if !ok {
				problems.warn(Aggregation, "%.64q has more than %d digits before or after the point", quantity.Value, maxDigits)
				continue
			}
			for _, scope := range accounting.ScopeIDs {
				devices, logical := parents[scope]
				if !logical {
					devices = []string{scope}
				}
				if room -= len(devices); room < 0 || len(sums) > maxTotals {
					problems.warn(Aggregation, "there are more than %d totals or %d additions", maxTotals, maxAdditions)
					return nil, problems
				}
				for _, device := range devices {
					key := Total{Device: device, Name: quantity.Name, Unit: quantity.Unit}
					if sums[key] == nil {
						sums[key] = new(sum)
					}
					s := sums[key]
					s.add(value)
					s.logical, s.physical = s.logical || logical, s.physical || !logical
					s.estimated = s.estimated || quantity.Exactness != exact
				}
			}
		}
	}
	return listTotals(sums, problems)
}

func listTotals(sums map[Total]*sum, problems Problems) ([]Total, Problems) {
	totals := slices.SortedFunc(maps.Keys(sums), func(a, b Total) int {
		return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Unit, b.Unit))
	})
	for i, total := range totals {
		s := sums[total]
		if s.logical && s.physical {
			problems.fail(Aggregation, "double counting: %.100q is reported both for %.100q and for a logical device on it", total.Name, total.Device)
		}
		totals[i].Value, totals[i].Exact = s.decimal(), !s.estimated
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return totals, nil
}
