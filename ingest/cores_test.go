package ingest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestBatchesLeaveACoreAfterASmallRequest(t *testing.T) {
	for count, besideSmall := range map[int64]int64{1: 1, 2: 1, 8: 7} {
		synctest.Test(t, func(t *testing.T) {
			c := newCores(count)
			queue := c.newQueue()
			expect := func(when string, want int64) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				var got int64
				for release, err := c.take(ctx, queue); err == nil; release, err = c.take(ctx, queue) {
					defer release()
					got++
				}
				if got != want {
					t.Errorf("%s, batches got %d of %d cores, want %d", when, got, count, want)
				}
			}
			expect("at first", count)
			c.noteSmallRequest()
			expect("after a small request", besideSmall)
			time.Sleep(rightOfWay)
			expect("later", count)
		})
	}
}
