//go:build linux

package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func sendTo(t *testing.T, handler http.HandlerFunc, l load) (o outcome, err error) {
	server := httptest.NewServer(handler)
	defer server.Close()
	err = attempt(func() { o = (&bench{ctx: t.Context()}).send(server.Listener.Addr().String(), l) })
	return o, err
}

func TestLoadReadsEveryReplyWhole(t *testing.T) {
	const copies = 100
	l := load{clients: 4, inTurn: 3, limit: time.Minute}
	for i := range 200 { // The longer replies come in chunks.
		l.requests = append(l.requests, post("/", "secret", bytes.Repeat([]byte{byte(i)}, i)))
	}
	var served atomic.Int64
	o, err := sendTo(t, func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil && r.Header.Get("Authorization") == "Bearer secret" {
			served.Add(1)
			_, _ = w.Write(bytes.Repeat(body, copies))
		}
	}, l)
	if err != nil || served.Load() != 200 || len(o.waits) != 200 || len(o.replies) < keptReplies/2 {
		t.Fatalf("error %v, %d served, %d timed, %d kept", err, served.Load(), len(o.waits), len(o.replies))
	}
	for i, body := range o.replies {
		if !bytes.Equal(body, bytes.Repeat([]byte{byte(i)}, i*copies)) {
			t.Errorf("reply %d is wrong, at %d bytes", i, len(body))
		}
	}
}

func TestLoadCountsOnlyProofs(t *testing.T) {
	for _, status := range []int{http.StatusAccepted, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		_, err := sendTo(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) },
			load{requests: [][]byte{get("/", "")}, clients: 1, limit: time.Minute})
		if err == nil || !strings.Contains(err.Error(), strconv.Itoa(status)) {
			t.Errorf("status %d gave %v", status, err)
		}
	}
}

func TestTableJudgesTheMedian(t *testing.T) {
	got := table([]*figure{
		{"Rate", perSecond, []goal{atLeast(30_000)}, []float64{41_234, 9000, 29_999}},
		{"Wait", seconds, []goal{under(0.5e-3)}, []float64{0.3e-3, 0.5e-3}},
	})
	want := "| Rate | 30,000/s | 9,000/s to 41,200/s | at least 30,000/s: **missed** |\n" +
		"| Wait | 0.4 ms | 0.3 ms to 0.5 ms | under 0.5 ms: met |\n"
	if !strings.HasSuffix(got, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestWritingOneTableKeepsTheRest(t *testing.T) {
	tableOf := func(i int, text string) string { return "### " + scenarios[i].title + "\n\n" + text + "\n\n" }
	pageOf := func(tables string) string { return "before\n" + figuresBegin + "\n" + tables + figuresEnd + "after\n" }
	document := pageOf(tableOf(1, "old") + tableOf(2, "kept"))
	for _, fresh := range []string{tableOf(1, "new"), tableOf(0, "added")} {
		document = must(withTable(document, fresh))
	}
	if document != pageOf(tableOf(0, "added")+tableOf(1, "new")+tableOf(2, "kept")) {
		t.Errorf("got\n%s", document)
	}
	if _, err := withTable("no marks", tableOf(0, "new")); err == nil {
		t.Error("a page without its marks was rewritten")
	}
}
