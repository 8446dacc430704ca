//go:build linux

package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/wcm"
)

var overloadFor = flag.Duration("overload", 4*time.Second, "how long TestOverload floods the log")

// A flood is clients that send the same bodies over and over, and ignore Retry-After.
type flood struct {
	clients sync.WaitGroup
	http    *http.Client

	mu             sync.Mutex
	offered, taken int         // Entries.
	statuses       map[int]int // Zero is a connection that was closed before the body was sent.
}

func (f *flood) run(ctx context.Context, s *served, auditor *testlog.Auditor, token string, body []byte) {
	entries := bytes.Count(body, []byte("\n")) + 1
	for range 10_000 {
		request, _ := http.NewRequest(http.MethodPost, s.url+"/v1/entries", bytes.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+token)
		request.Header.Set("Expect", "100-continue") // Or sending refused bodies would be all that the machine does.
		status := 0
		if response, err := f.http.Do(request); err == nil {
			if status = response.StatusCode; status == http.StatusOK && entries < 1000 {
				_, _ = client.ReadReceipts(response.Body, func(r client.Receipt) { auditor.Remember(r) })
			}
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
		f.mu.Lock()
		if f.offered, f.statuses[status] = f.offered+entries, f.statuses[status]+1; status == http.StatusOK {
			f.taken += entries
		}
		f.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func TestOverload(t *testing.T) {
	var auditor testlog.Auditor
	s := serve(t, t.TempDir(), "--seal-interval", "1s")
	records := testlog.Records(t, "flood", 16_000)
	bulky := must((&wcm.LeaseWriter{Key: samples.Key("bulky")}).Next(wcm.LeaseStarted, time.Now(), `{"a":[`+strings.Repeat("0,", 300_000)+`0]}`))(t)
	var tokens []string
	for submitter := range 4 {
		tokens = append(tokens, strings.TrimSpace(run(t, "anchord", "token", "add", fmt.Sprint("flood-", submitter), "--data", s.dir).expect(0).stdout))
	}
	bodies := make([][]byte, 300)
	for i := range bodies {
		items := records[i*50:][:[]int{1, 5, 256}[i%3]]
		if i%100 == 1 {
			items = [][]byte{bulky, bulky, bulky, bulky}
		}
		if bodies[i] = bytes.Join(items, []byte("\n")); i == 0 {
			bodies[i] = bytes.Join(records, []byte("\n"))
		} else if i%25 == 0 {
			bodies[i] = bodies[0]
		}
	}
	ctx, stop := context.WithTimeout(t.Context(), *overloadFor)
	defer stop()
	f := flood{statuses: map[int]int{}, http: &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 2000, ExpectContinueTimeout: time.Minute}}}
	defer f.http.CloseIdleConnections()
	for _, token := range tokens {
		for _, body := range bodies {
			f.clients.Go(func() { f.run(ctx, s, &auditor, token, body) })
		}
	}
	var longest time.Duration
	for ; longest == 0 || ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		began := time.Now()
		s.anchor(&auditor, 4) // A runtime's last records get through at the first try.
		longest = max(longest, time.Since(began))
	}
	f.clients.Wait()
	s.anchor(&auditor, 5000)
	s.audit(&auditor)

	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid)))(t)
	peak := must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1])))(t) << 10
	t.Logf("offered %d entries, %.0f times what it took; statuses %v; peak memory %d MB; a small request waited %s at most",
		f.offered, float64(f.offered)/float64(f.taken), f.statuses, peak/1e6, longest.Round(time.Millisecond))
	if peak > 1e9 || f.statuses[429]+f.statuses[503] == 0 {
		t.Error("it took over 1 GB, or was never overloaded")
	}
	for status := range f.statuses {
		if status != 0 && status != 200 && status != 429 && status != 503 {
			t.Errorf("it answered %d", status)
		}
	}
}

func TestANewMonitorCatchesUpUnderLoad(t *testing.T) {
	var auditor testlog.Auditor
	s := serve(t, t.TempDir(), "--seal-interval", "100ms")
	s.anchor(&auditor, 10_000)
	load := s.load(&auditor, 1, 5, 100, 256, 256)
	<-load.acknowledged
	s.verify("monitor", "--once", "--state", t.TempDir()).expect(0, "every seal is true")
	load.end()
	s.audit(&auditor)
}
