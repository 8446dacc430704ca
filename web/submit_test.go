package web_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/wcm"
)

type reply struct {
	status int
	header http.Header
	body   string
}

func call(t testing.TB, method, url, token string, body io.Reader) reply {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, url, body)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return reply{}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	r := reply{response.StatusCode, response.Header, string(text)}
	if r.status >= 400 {
		var problem struct{ Status int }
		if json.Unmarshal(text, &problem); problem.Status != r.status || r.header.Get("Content-Type") != "application/problem+json" || r.header.Get("Cache-Control") != "no-store" { //nolint:errcheck // The status shows it.
			t.Errorf("%s %s: not an uncacheable problem document: %v %s", method, url, r.header, text)
		}
		if wait := r.status == 429 || r.status == 503; wait != (r.header.Get("Retry-After") != "") {
			t.Errorf("%s %s: status %d with Retry-After %q", method, url, r.status, r.header.Get("Retry-After"))
		}
	}
	return r
}

func get(t testing.TB, l *testlog.Log, path string) reply {
	t.Helper()
	return call(t, http.MethodGet, l.URL+path, "", nil)
}

func post(t testing.TB, l *testlog.Log, body []byte) reply {
	t.Helper()
	return call(t, http.MethodPost, l.URL+"/v1/entries", l.Client.Token, bytes.NewReader(body))
}

func (r reply) expect(t testing.TB, status int, pattern string) reply {
	t.Helper()
	if r.status != status || !regexp.MustCompile(pattern).MatchString(r.body) {
		t.Errorf("got %d %.300s, want %d %s", r.status, r.body, status, pattern)
	}
	return r
}

// proves returns the receipts of a reply, each verified for the evidence.
func (r reply) proves(t testing.TB, l *testlog.Log, evidence ...[]byte) (receipts []client.Receipt) {
	t.Helper()
	objects := testlog.Objects(t, evidence...)
	if _, err := client.ReadReceipts(strings.NewReader(r.body), func(r client.Receipt) { receipts = append(receipts, r) }); err != nil || len(receipts) != len(objects) {
		t.Errorf("%d receipts for %d objects: %v: %.300s", len(receipts), len(objects), err, r.body)
		return make([]client.Receipt, len(objects))
	}
	for i, receipt := range receipts {
		tree, err := l.Client.Policy.Verify(receipt.Checkpoint)
		if err == nil {
			_, err = receipt.Verify(tree.Checkpoint, objects[i])
		}
		if err != nil {
			t.Errorf("receipt %d: %v", i, err)
		}
	}
	return receipts
}

// quiet starts a log that seals nothing within the test, so that sizes are predictable.
func quiet(t testing.TB) *testlog.Log {
	config := testlog.Config(t)
	config.SealInterval = time.Hour
	return testlog.Start(t, config)
}

func lines(items ...[]byte) []byte { return bytes.Join(items, []byte("\n")) }

func evidenceCount(t testing.TB, l *testlog.Log) (count int) {
	size, _ := l.Log.Store().Tree(t.Context())
	for index := range size.Size {
		if logged, err := l.Log.Entry(t.Context(), index); err != nil || logged.Kind != entry.Seal {
			count++
		}
	}
	return count
}

func TestEveryShapeThatSDKsSave(t *testing.T) {
	l := testlog.New(t)
	files := samples.CheckedIn()
	root, _ := vstd.Root{Device: "gpu", Sequence: 1}.Sign(samples.Key("fleet"), "")
	utf16 := func(text []byte) []byte {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
		return encoded
	}
	for name, shape := range map[string]func(items [][]byte) []byte{
		"lines": func(items [][]byte) []byte { return lines(items...) },
		"array": samples.Array,
		"windows": func(items [][]byte) []byte {
			return append([]byte("\ufeff\r\n"), bytes.Join(items, []byte("\r\n\r\n"))...)
		},
		"utf-16": func(items [][]byte) []byte { return utf16(lines(items...)) },
		"receipt": func(items [][]byte) []byte {
			return lines(fmt.Appendf(nil, `{"custody_chain":{"records":%s}}`, samples.Array(items[:300])), items[300], items[301])
		},
	} {
		items := append(testlog.Records(t, name, 300), files["sweep.json"], root.Canonical)
		post(t, l, shape(items)).proves(t, l, items...)
	}
	unknownLength := testlog.Records(t, "chunked", 300)
	call(t, http.MethodPost, l.URL+"/v1/entries", l.Client.Token, io.MultiReader(bytes.NewReader(lines(unknownLength...)))).proves(t, l, unknownLength...)
	if got := evidenceCount(t, l); got != 6*300+2 {
		t.Errorf("the log holds %d entries", got)
	}
}

func TestOneRecordIsOneEntry(t *testing.T) {
	l := testlog.New(t)
	records := testlog.Records(t, "twice", 600) // So that some lie in full bundles.
	replies := make([][]client.Receipt, 8)
	var senders sync.WaitGroup
	for i := range replies {
		senders.Go(func() { replies[i] = post(t, l, lines(records...)).proves(t, l, records...) })
	}
	senders.Wait()
	l = l.Restart(t)
	var respelled bytes.Buffer
	_ = json.Indent(&respelled, bytes.ReplaceAll(samples.Array(records), []byte(`"twice"`), []byte(`"\u0074wice"`)), "", "\t")
	replies = append(replies, post(t, l, respelled.Bytes()).proves(t, l, records...))
	for i := range records {
		firsts := 0
		for _, receipts := range replies {
			if receipts[i].Index != replies[0][i].Index || !bytes.Equal(receipts[i].Leaf, replies[0][i].Leaf) {
				t.Fatalf("record %d has the indices %d and %d", i, receipts[i].Index, replies[0][i].Index)
			}
			if !receipts[i].Duplicate {
				firsts++
			}
		}
		if firsts != 1 {
			t.Fatalf("record %d was new %d times", i, firsts)
		}
	}
	again := testlog.Records(t, "in one request", 1)[0]
	if pair := post(t, l, lines(again, again)).proves(t, l, again, again); pair[0].Index != pair[1].Index || !pair[1].Duplicate {
		t.Errorf("a repeat within a request got %+v", pair)
	}
	if got := evidenceCount(t, l); got != len(records)+1 {
		t.Errorf("the log holds %d entries", got)
	}
}

func TestOneBadItemRefusesTheRequest(t *testing.T) {
	l := testlog.New(t)
	records := testlog.Records(t, "bad", 300)
	edit := func(pattern, with string) []byte {
		return regexp.MustCompile(pattern).ReplaceAll(records[0], []byte(with))
	}
	// With the identity point as key, this signature verifies for any message.
	identity := make([]byte, 64)
	identity[0] = 1
	smallOrder := regexp.MustCompile(`"public_key_b64url": ?"[^"]*"`).ReplaceAll(
		edit(`"signature_b64url": ?"[^"]*"`, `"signature_b64url":"`+base64.RawURLEncoding.EncodeToString(identity)+`"`),
		[]byte(`"public_key_b64url":"`+base64.RawURLEncoding.EncodeToString(identity[:32])+`"`))
	lease := wcm.LeaseWriter{Key: samples.Key("large")}
	large, _ := lease.Next(wcm.LeaseStarted, time.Now(), `{"a":"`+strings.Repeat("x", entry.MaxObjectBytes)+`"}`)
	for _, c := range []struct {
		item   []byte
		status int
		cause  string
	}{
		{edit(`"bad"`, `"other"`), 400, "signature does not verify"},
		{smallOrder, 400, "small order"},
		{edit(`^\{`, `{"sequence":0,`), 400, "duplicate member"},
		{edit(`^\{`, `{"extra":0,`), 400, "extra"},
		{edit(`lease_started`, `lease_paused`), 400, "event"},
		{edit(`"bad"`, "\"\xff\""), 400, "UTF-8"},
		{[]byte(`{"kind":`), 400, "not valid JSON"},
		{[]byte(`{"hello":"world"}`), 400, "not a WCM"},
		{samples.CheckedIn()["renewal.json"], 400, "not a WCM"},
		{[]byte(`{"a":` + strings.Repeat("[", 500) + strings.Repeat("]", 500) + "}"), 400, "nested"},
		{large, 413, "an object may have"},
		{[]byte(`{"a":[` + strings.Repeat("0,", 500_000) + "0]}"), 413, "JSON values"},
	} {
		for _, at := range []int{0, 5, 290} {
			body := lines(append(slices.Clone(records[:at]), c.item)...)
			post(t, l, body).expect(t, c.status, fmt.Sprintf(`item %d: .*%s.*"item":%[1]d}`, at, c.cause))
		}
	}
	post(t, l, nil).expect(t, 400, "no evidence")
	post(t, l, bytes.Repeat([]byte("{}\n"), entry.MaxRequestItems+1)).expect(t, 413, "16384 objects")
	if got := evidenceCount(t, l); got != 0 {
		t.Errorf("refused requests left %d entries", got)
	}
}

func TestRealUseIsWithinTheLimits(t *testing.T) {
	l := testlog.New(t)
	lease := wcm.LeaseWriter{Key: samples.Key("detail")}
	detailed, _ := lease.Next(wcm.LeaseStarted, time.Now(), `{"a":"`+strings.Repeat("x", 64<<10)+`"}`)
	long := testlog.Records(t, "long", 10_000)
	post(t, l, lines(detailed, fmt.Appendf(nil, `{"custody_chain":{"records":%s}}`, samples.Array(long)))).expect(t, 200, `"index":1000[01]`)
}

func TestWaitDurableGivesIndicesAlone(t *testing.T) {
	l := quiet(t)
	body := testlog.Records(t, "durable", 1)[0]
	call(t, http.MethodPost, l.URL+"/v1/entries?wait=durable", l.Client.Token, bytes.NewReader(body)).
		expect(t, 202, `^{"entries":\[{"index":0,"duplicate":false}\]}`)
	call(t, http.MethodPost, l.URL+"/v1/entries?wait=never", l.Client.Token, bytes.NewReader(body)).expect(t, 400, "wait")
}
