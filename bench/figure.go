package main

import (
	"cmp"
	"log"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// A unit writes a value for people.
type unit func(float64) string

func perSecond(v float64) string { return number(v) + "/s" }
func times(v float64) string     { return number(v) + "×" }
func percent(v float64) string   { return number(100*v) + "%" }

func seconds(v float64) string {
	switch {
	case v < 1e-4:
		return number(v*1e6) + " µs"
	case v < 1:
		return number(v*1e3) + " ms"
	}
	return number(v) + " s"
}

func byteCount(v float64) string {
	scaled, prefix := humanize.ComputeSI(v)
	return number(scaled) + " " + prefix + "B"
}

// number keeps three digits, which is more than any of these figures repeats to.
func number(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

// A goal is a bound on a figure's median, in the figure's unit.
type goal struct {
	words string
	bound float64
	met   func(float64) bool
}

func atLeast(bound float64) goal {
	return goal{"at least", bound, func(v float64) bool { return v >= bound }}
}

func under(bound float64) goal {
	return goal{"under", bound, func(v float64) bool { return v < bound }}
}

// A figure is one row of a table.
type figure struct {
	name    string
	unit    unit
	goals   []goal
	samples []float64
}

// record adds one round's value to the named figure. Rows keep the order of their first values.
func (b *bench) record(name string, u unit, value float64, goals ...goal) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		failf("%s could not be measured", name)
	}
	log.Printf("  %s: %s", name, u(value))
	i := slices.IndexFunc(b.figures, func(f *figure) bool { return f.name == name })
	if i < 0 {
		i, b.figures = len(b.figures), append(b.figures, &figure{name: name, unit: u, goals: goals})
	}
	b.figures[i].samples = append(b.figures[i].samples, value)
}

func median[T float64 | time.Duration](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// quantile is the least value that the given share of them do not exceed.
func quantile[T cmp.Ordered](values []T, share float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(share*float64(len(values))))-1]
}

// typical is the median time of n calls, in seconds.
func typical(n int, call func()) float64 {
	waits := make([]time.Duration, n)
	for i := range waits {
		began := time.Now()
		call()
		waits[i] = time.Since(began)
	}
	return median(waits).Seconds()
}
