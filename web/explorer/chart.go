package explorer

import (
	"context"
	"fmt"
	"math/bits"
	"strings"
	"time"
)

// A chart is the log's size over time, in a box of 1000 by 100.
type chart struct {
	Curve            string
	Top, Middle      uint64
	From, Half, Till string
}

// chart reads the times of at most 65 evenly spaced entries. The log's time never
// goes back, so the curve is off by less than their spacing. That is a power of
// two, so that one reading after another finds the same entries in the cache.
func (x *explorer) chart(ctx context.Context, size uint64) (*chart, error) {
	stride := uint64(1) << bits.Len64((size-1)/64)
	var sizes []uint64
	var times []time.Time
	for i := uint64(0); i < size-1+stride; i += stride {
		e, err := x.log.Entry(ctx, min(i, size-1))
		if err != nil {
			return nil, err
		}
		sizes, times = append(sizes, e.Index+1), append(times, e.LoggedAt)
	}
	from := times[0]
	span := max(time.Since(from), times[len(times)-1].Sub(from), time.Second)
	c := &chart{Top: roundUp(size)}
	var curve strings.Builder
	curve.WriteString("M0 100")
	for i, at := range times {
		across, up := 1000*max(at.Sub(from), 0).Seconds()/span.Seconds(), 100-100*float64(sizes[i])/float64(c.Top)
		if stride == 1 { // Every entry is known, and nothing came between them.
			fmt.Fprintf(&curve, "H%.1f", across)
		}
		fmt.Fprintf(&curve, "L%.1f %.1f", across, up)
	}
	layout := time.TimeOnly
	if span > 12*time.Hour {
		layout = "2 Jan 15:04"
	}
	if span > 30*24*time.Hour {
		layout = "2 Jan 2006"
	}
	label := func(after time.Duration) string { return from.Add(after).UTC().Format(layout) }
	c.Curve, c.Middle, c.From, c.Half, c.Till = curve.String()+"H1000", c.Top/2, label(0), label(span/2), label(span)
	return c, nil
}

// roundUp returns a round, even number that is at least n.
func roundUp(n uint64) uint64 {
	step := uint64(2)
	for step*10 < n {
		step *= 10
	}
	return (n + step - 1) / step * step
}
