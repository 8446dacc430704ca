package explorer_test

import (
	"encoding/hex"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/wcm"
	"github.com/anchord/anchord/witness"
)

type page struct {
	t      *testing.T
	status int
	url    *url.URL
	body   string
}

func received(t *testing.T, response *http.Response, err error) page {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	policy := response.Header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("%s has the policy %q: %s", response.Request.URL, policy, body)
	}
	if response.StatusCode != http.StatusOK && response.Header.Get("Cache-Control") != "no-store" {
		t.Errorf("the error at %s may be cached", response.Request.URL)
	}
	return page{t, response.StatusCode, response.Request.URL, string(body)}
}

func visit(t *testing.T, address string) page {
	t.Helper()
	response, err := http.Get(address) //nolint:bodyclose // received does.
	return received(t, response, err)
}

func search(t *testing.T, base string, form url.Values) page {
	t.Helper()
	response, err := http.PostForm(base+"/search", form) //nolint:bodyclose // received does.
	return received(t, response, err)
}

func (p page) match(wanted bool, patterns []string) page {
	p.t.Helper()
	_, content, _ := strings.Cut(p.body, "</style>")
	for _, pattern := range patterns {
		if regexp.MustCompile(pattern).MatchString(content) != wanted {
			p.t.Errorf("%s: that it matches %q is not %v:\n%.4000s", p.url, pattern, wanted, content)
		}
	}
	return p
}

func (p page) shows(patterns ...string) page { p.t.Helper(); return p.match(true, patterns) }
func (p page) lacks(patterns ...string) page { p.t.Helper(); return p.match(false, patterns) }

func (p page) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.body, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// links resolves the links whose text starts so, as a browser would.
func (p page) links(text string) (addresses []string) {
	base, _ := p.url.Parse(p.all(`<base href="(.*?)"`)[0])
	for _, link := range p.all(`<a [^>]*?href="([^"]*)"[^>]*>` + text) {
		address, _ := base.Parse(link)
		addresses = append(addresses, address.String())
	}
	return addresses
}

// walk follows a link from page to page, and collects what a pattern finds on each.
func (p page) walk(link, pattern string) []string {
	if next := p.links(link); len(next) > 0 {
		return append(p.all(pattern), visit(p.t, next[0]).walk(link, pattern)...)
	}
	return p.all(pattern)
}

func distinct(items []string) int { return len(slices.Compact(slices.Sorted(slices.Values(items)))) }

// anchor returns the first piece's leaf once the index has read them all.
func anchor(t *testing.T, l *testlog.Log, evidence ...[]byte) entry.Leaf {
	t.Helper()
	l.Submit(t, evidence...)
	if err := l.Log.AwaitSeal(t.Context(), time.Minute); err != nil {
		t.Fatal(err)
	}
	return testlog.Objects(t, evidence[0])[0].Leaf
}

func TestSearchFindsEverythingAndRepeatsNoID(t *testing.T) {
	l := testlog.New(t)
	attempt := samples.NewAttempt("searched", time.Now())
	writer := attempt.Writer()
	writer.LeaseID = " secret <b>lease"
	record, _ := writer.Next(wcm.LeaseStarted, time.Now(), "")
	writer.WeightsHash = "secret model"
	named, _ := writer.Next(wcm.RenewalSucceeded, time.Now(), "")
	root, _ := vstd.Root{Device: "secret é"}.Sign(attempt.RecordKey, "secret fleet")
	impostor, _ := vstd.Root{Device: "0"}.Sign(attempt.RecordKey, "")
	lease := anchor(t, l, record, named, root.Canonical, impostor.Canonical, attempt.Sweep("secret nonce", false))
	digits := strings.ToUpper(lease.Weights.Sum.String())

	for _, c := range []struct {
		form url.Values
		path string
	}{
		{url.Values{"q": {" 0 "}}, "/entry/0"},
		{url.Values{"q": {wcm.Digest(lease.Object)}}, "/entry/0"},
		{url.Values{"q": {strings.ToUpper(lease.Object.String())}}, "/entry/0"},
		{url.Values{"q": {lease.Stream.String()}}, "/stream/" + lease.Stream.String()},
		{url.Values{"q": {lease.Signer.String() + "="}}, "/signer/" + lease.Signer.String()},
		{url.Values{"q": {hex.EncodeToString(lease.Signer[:])}}, "/signer/" + lease.Signer.String()},
		{url.Values{"q": {digits}}, "/model/" + attempt.Weights},
		{url.Values{"q": {attempt.Weights + "\n"}}, "/model/" + attempt.Weights},
		{url.Values{"q": {"secret model"}}, "/model/" + entry.DigestOf("secret model").String()},
		{url.Values{"lease": {writer.LeaseID}, "weights": {digits + " "}}, "/stream/" + lease.Stream.String()},
		{url.Values{"device": {"secret é "}, "namespace": {"secret fleet"}}, "/stream/" + entry.DeviceStream("secret fleet", "secret é").String()},
		{url.Values{"nonce": {"secret nonce"}}, "/stream/" + entry.SweepStream("secret nonce").String()},
		{url.Values{"device": {"secret é"}}, ""},
		{url.Values{"q": {"secret <script>"}}, ""},
		{url.Values{"q": {"99999"}}, ""},
		{url.Values{}, ""},
	} {
		p := search(t, l.URL, c.form).lacks("secret")
		if found := p.status == 200 && p.url.Path == c.path; !found && (c.path != "" || p.status != 404) {
			t.Errorf("%v leads to %d %s", c.form, p.status, p.url)
		}
	}
	search(t, l.URL, url.Values{"q": {strings.Repeat("x", 1<<17)}}).shows("at most 64 KiB")

	stream := "/stream/" + lease.Stream.String()
	for path, status := range map[string]int{
		"/stream/secret": 400, "/model/secret": 400, "/signer/secret": 400, "/entry/secret": 400, "/entry/999": 404,
		"/stream/" + lease.Object.String(): 404, "/model/" + attempt.Manifest: 404, "/model/" + attempt.Weights + "?before=2": 400,
		stream + "?from=secret": 400, stream + "?from=2": 400, stream + "?from=999": 400, stream + "?from=0&before=3": 400,
	} {
		if p := visit(t, l.URL+path).lacks("secret"); p.status != status {
			t.Errorf("%s: status %d, want %d", path, p.status, status)
		}
	}
}

func TestEveryLinkWorksUnderAProxysPrefix(t *testing.T) {
	l := testlog.New(t)
	attempt := samples.NewAttempt("linked", time.Now())
	lease := attempt.Lease(1, wcm.LapseDetected)
	attempt.RecordKey = samples.Key("second")
	root, _ := vstd.Root{Device: "gpu"}.Sign(attempt.RecordKey, "")
	anchor(t, l, append(lease, attempt.Lease(0, wcm.LapseDetected)[0], attempt.Sweep(attempt.Nonce, true), root.Canonical)...)
	target, _ := url.Parse(l.URL)
	proxy := httptest.NewServer(http.StripPrefix("/log", httputil.NewSingleHostReverseProxy(target)))
	defer proxy.Close()

	queue := []string{search(t, proxy.URL+"/log", url.Values{"q": {"0"}}).url.String()}
	for i := 0; i < len(queue); i++ {
		p := visit(t, queue[i]).shows("the log’s own view")
		if p.status != 200 {
			t.Errorf("%s: status %d", p.url, p.status)
		}
		for _, link := range p.links("") {
			if link, _, _ = strings.Cut(link, "#"); !slices.Contains(queue, link) && !regexp.MustCompile(`/log/(v1/|checkpoint|openapi)`).MatchString(link) {
				queue = append(queue, link)
			}
		}
	}
	if len(queue) < 20 {
		t.Errorf("only %q were reached", queue)
	}
}

func TestALongLeaseIsPagedAndGetsNoFalseFinding(t *testing.T) {
	l := testlog.New(t)
	const findings = `class="badge (bad|doubt)`
	for _, length := range []int{200, 201, 202, 401, 450} {
		leaf := anchor(t, l, testlog.Records(t, fmt.Sprint(length), length)...)
		p := visit(t, l.URL+"/stream/"+leaf.Stream.String()).shows("running").lacks(findings).match(length > 201, []string{"misses any finding"})
		if got := distinct(p.walk("Earlier", `<a href="entry/(\d+)">`)); got != length {
			t.Errorf("the pages list %d of %d entries", got, length)
		}
		if found := p.walk("Earlier", findings); found != nil {
			t.Errorf("a lease of %d has findings: %q", length, found)
		}
	}
	visit(t, l.URL).lacks(`badge (bad|doubt)`)

	// A real gap still shows among the newest entries, and one that was filled does not.
	gapped, filled := testlog.Records(t, "gapped", 450), testlog.Records(t, "filled", 450)
	visit(t, l.URL+"/stream/"+anchor(t, l, slices.Delete(gapped, 440, 441)...).Stream.String()).shows("record 440 is not anchored").lacks("records 1 to")
	visit(t, l.URL+"/stream/"+anchor(t, l, slices.Concat(filled[:1], filled[440:441], filled[1:440], filled[441:])...).Stream.String()).lacks("not anchored")
}

func TestLongListsArePaged(t *testing.T) {
	l := testlog.New(t)
	var leases, signers [][]byte
	for i := range 45 {
		leases = append(leases, samples.NewAttempt(fmt.Sprint(i), time.Now()).Lease(0, wcm.LapseDetected)[0])
		root, _ := vstd.Root{Device: "crowded"}.Sign(samples.Key(fmt.Sprint(i)), "")
		signers = append(signers, root.Canonical)
	}
	lease, device := anchor(t, l, leases...), anchor(t, l, signers...)
	visit(t, l.URL+"/stream/"+device.Stream.String()).shows("45 signers, and only the newest")
	for _, path := range []string{"/model/" + lease.Weights.String(), "/signer/" + lease.Signer.String(), "/signers/" + device.Stream.String()} {
		if rows := visit(t, l.URL+path).walk("Older", `href="(stream/.*?)"`); len(rows) != 45 || distinct(rows) != 45 {
			t.Errorf("%s lists %d rows, %d of them distinct", path, len(rows), distinct(rows))
		}
	}
}

func TestAFailingWitnessShowsNoAddress(t *testing.T) {
	keys, err := witness.Init(witness.Config{Dir: t.TempDir(), Name: "<b>w"})
	if err != nil {
		t.Fatal(err)
	}
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "private words", http.StatusInternalServerError)
	}))
	defer broken.Close()
	config := testlog.Config(t)
	config.Witnesses = filepath.Join(t.TempDir(), "witnesses")
	if err := os.WriteFile(config.Witnesses, []byte(witness.PolicyLines(keys, broken.URL)+"quorum <b>w\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	l := testlog.Start(t, config)
	for l.Log.Witnesses()[0].Problem == "" {
		time.Sleep(time.Millisecond)
	}
	host, _, _ := net.SplitHostPort(broken.Listener.Addr().String())
	visit(t, l.URL).shows("0 of 1", "failing", "&lt;b&gt;w", "None yet").lacks("private words", host)
}
