package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

// through returns a client of a real log, behind a proxy that may call forward for the log's answer.
func through(t *testing.T, proxy func(w http.ResponseWriter, body []byte, forward func([]byte) (int, []byte))) *client.Client {
	real := testlog.New(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxy(w, must.Get(io.ReadAll(r.Body)), func(body []byte) (int, []byte) {
			request := must.Get(http.NewRequest(r.Method, real.URL+r.URL.Path, bytes.NewReader(body)))
			request.Header = r.Header
			response, err := real.Client.HTTP.Do(request)
			if err != nil {
				return http.StatusBadGateway, nil
			}
			defer response.Body.Close()
			return response.StatusCode, must.Get(io.ReadAll(response.Body))
		})
	}))
	t.Cleanup(server.Close)
	c := must.Get(client.New(server.URL + "/"))
	c.Token, c.Policy = real.Client.Token, real.Client.Policy
	return c
}

func relay(w http.ResponseWriter) func(int, []byte) {
	return func(status int, body []byte) {
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}
}

func TestSubmitOutlastsABusyLog(t *testing.T) {
	var tries atomic.Int32
	c := through(t, func(w http.ResponseWriter, body []byte, forward func([]byte) (int, []byte)) {
		switch tries.Add(1) {
		case 1:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			forward(body)
			w.WriteHeader(http.StatusAccepted)
		case 3:
			panic(http.ErrAbortHandler)
		default:
			relay(w)(forward(body))
		}
	})
	var waits []time.Duration
	var causes []error
	c.OnRetry = func(cause error, wait time.Duration) { causes, waits = append(causes, cause), append(waits, wait) }
	receipts, err := c.Submit(t.Context(), testlog.Objects(t, testlog.Records(t, "a", 2)...))
	if err != nil || len(receipts) != 2 || !receipts[1].Duplicate || receipts[1].Index != 1 {
		t.Fatalf("got %+v, %v", receipts, err)
	}
	if len(waits) != 3 || waits[0] != time.Second || !client.HasStatus(causes[0], 429) || !errors.Is(causes[1], client.ErrUnproved) {
		t.Errorf("waited %v because of %v", waits, causes)
	}
}

func TestSubmitSplitsAndNamesTheItemAtFault(t *testing.T) {
	c := through(t, func(w http.ResponseWriter, body []byte, forward func([]byte) (int, []byte)) {
		if bytes.Count(body, []byte("\n")) > 3 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			relay(w)(forward(body))
		}
	})
	records := testlog.Records(t, "a", 10)
	records[7] = bytes.Replace(records[7], []byte("renewal_succeeded"), []byte("wipe_completed"), 1)
	receipts, err := c.Submit(t.Context(), testlog.Objects(t, records...))
	if refusal, ok := errors.AsType[*client.Refusal](err); !ok || refusal.Item != 7 || refusal.Temporary() || len(receipts) != 6 {
		t.Errorf("got %d receipts and %#v", len(receipts), err)
	}
	huge := &entry.Object{Canonical: make([]byte, entry.MaxObjectBytes+1)}
	_, err = c.Submit(t.Context(), append(testlog.Objects(t, records[0]), huge))
	if refusal, ok := errors.AsType[*client.Refusal](err); !ok || refusal.Item != 1 {
		t.Errorf("an item that is too large gave %v", err)
	}
}

func TestSubmitReturnsNoFalseReceipt(t *testing.T) {
	records, others := testlog.Records(t, "a", 2), bytes.Join(testlog.Records(t, "b", 2), nil)
	replace := func(pattern, with string) func([]byte) []byte {
		return func(answer []byte) []byte { return regexp.MustCompile(pattern).ReplaceAll(answer, []byte(with)) }
	}
	var submitted []byte
	var edit func([]byte) []byte
	c := through(t, func(w http.ResponseWriter, body []byte, forward func([]byte) (int, []byte)) {
		if submitted != nil {
			body = submitted
		}
		status, answer := forward(body)
		relay(w)(status, edit(answer))
	})
	for name, lie := range map[string]struct {
		submitted []byte
		edit      func([]byte) []byte
	}{
		"of other entries":  {others, bytes.Clone},
		"too few":           {records[0], bytes.Clone},
		"with no proof":     {nil, replace(`"proof":\[[^\]]*\]`, `"proof":[]`)},
		"at another index":  {nil, replace(`"index":\d+`, `"index":99`)},
		"from another log":  {nil, replace(`"checkpoint":"`, `"checkpoint":"x`)},
		"with no signature": {nil, replace(`\\n\\n— \S+`, `\n\n— other`)},
	} {
		submitted, edit = lie.submitted, lie.edit
		if receipts, err := c.Submit(t.Context(), testlog.Objects(t, records...)); !errors.Is(err, client.ErrFalseAnswer) || len(receipts) > 0 {
			t.Errorf("receipts %s: got %d and %v", name, len(receipts), err)
		}
	}
}

func TestOnlyAnonymousReadsFollowARedirect(t *testing.T) {
	var reached atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer elsewhere.Close()
	server := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer server.Close()
	c := must.Get(client.New(server.URL))
	c.Token, c.AuditToken = "secret", "secret"
	_, submitErr := c.Submit(t.Context(), testlog.Objects(t, testlog.Records(t, "a", 1)...))
	_, objectErr := c.Object(t.Context(), 0)
	if reached.Load() != 0 || !client.HasStatus(submitErr, 307) || !client.HasStatus(objectErr, 307) {
		t.Errorf("%d requests went on, with %v and %v", reached.Load(), submitErr, objectErr)
	}
	if _, err := c.Checkpoint(t.Context()); err != nil || reached.Load() != 1 {
		t.Errorf("a read did not follow: %v", err)
	}
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	}))
	defer server.Close()
	if _, err := must.Get(client.New(server.URL)).Checkpoint(t.Context()); err == nil || !strings.Contains(err.Error(), "longer than") {
		t.Errorf("got %v", err)
	}
}

func readAll(text string) (indices []uint64, torn int, err error) {
	torn, err = client.ReadReceipts(strings.NewReader(text), func(r client.Receipt) { indices = append(indices, r.Index) })
	return indices, torn, err
}

func TestReceiptsFile(t *testing.T) {
	l, path := testlog.New(t), filepath.Join(t.TempDir(), "receipts")
	records := testlog.Records(t, "a", 3)
	receipts := l.Submit(t, records...)
	must.Get(0, client.AppendReceipts(path, receipts[:2]))
	line := string(must.Get(os.ReadFile(path)))
	if strings.Count(line, "checkpoint") != 1 {
		t.Errorf("the checkpoint is repeated in %s", line)
	}
	for cut := 1; cut < len(line)-1; cut += 97 { // A crash may tear a line anywhere, even the first.
		must.Get(0, os.WriteFile(path, []byte(line[:cut]), 0o600))
		must.Get(0, client.AppendReceipts(path, receipts[2:]))
		if indices, torn, err := readAll(string(must.Get(os.ReadFile(path)))); !slices.Equal(indices, []uint64{2}) || torn != 1 || err != nil {
			t.Fatalf("cut at %d: got %v, %d torn, %v", cut, indices, torn, err)
		}
	}
	var indented bytes.Buffer
	must.Get(0, json.Indent(&indented, []byte(line), "", "  "))
	answer := strings.Replace(line, `"format":"anchord-receipts/v1",`, "", 1)
	for _, text := range []string{answer, "\ufeff" + strings.ReplaceAll(line, "\n", "\r\n\r\n"), indented.String()} {
		if indices, _, err := readAll(text); !slices.Equal(indices, []uint64{0, 1}) || err != nil {
			t.Errorf("got %v and %v from %s", indices, err, text)
		}
	}
	for text, cause := range map[string]string{
		strings.Replace(line, "/v1", "/v2", 1): "reads only",
		`{"entries":[{"index":1}]}`:            "202",
		string(records[0]):                     "neither",
	} {
		if _, _, err := readAll(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	fetched := must.Get(l.Client.Receipt(t.Context(), 1))
	tree := must.Get(l.Client.Policy.Verify(fetched.Checkpoint))
	if _, err := fetched.Verify(tree.Checkpoint, testlog.Objects(t, records[1])[0]); err != nil {
		t.Error(err)
	}
}

func FuzzReadReceipts(f *testing.F) {
	f.Add(`{"format":"anchord-receipts/v1","checkpoint":"x","entries":[{"index":1,"leaf":"AA==","proof":[]}]}`)
	f.Add("c2sp.org/tlog-proof@v1\nextra AA==\nindex 0\n\n" + string(memlog.New().Published()))
	f.Fuzz(func(t *testing.T, text string) {
		var again bytes.Buffer
		var want []uint64
		_, _ = client.ReadReceipts(strings.NewReader(text), func(r client.Receipt) {
			want = append(want, r.Index)
			_ = client.WriteReceipts(&again, []client.Receipt{r})
		})
		if got, torn, err := readAll(again.String()); !slices.Equal(got, want) || torn > 0 || err != nil {
			t.Fatalf("wrote %v and read %v, with %d torn and %v", want, got, torn, err)
		}
	})
}

// A runtime anchors each record as it signs it, and keeps the receipts.
func ExampleClient_Submit() {
	c, err := client.New("http://127.0.0.1:8080")
	if err != nil {
		log.Fatal(err)
	}
	policy, _ := os.ReadFile("anchord-data/policy")
	if c.Policy, err = checkpoint.ParsePolicy(policy); err != nil {
		log.Fatal(err)
	}
	c.Token = os.Getenv("ANCHORD_TOKEN")

	saved, _ := os.ReadFile("record.json")
	record, err := entry.ParseObject(saved)
	if err != nil {
		log.Fatal(err)
	}
	receipts, err := c.Submit(context.Background(), []*entry.Object{record})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("anchored at", receipts[0].Index, client.AppendReceipts("receipts.jsonl", receipts))
}
