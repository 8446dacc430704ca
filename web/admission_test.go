package web_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
)

func postAs(t testing.TB, l *testlog.Log, token string, items ...[]byte) reply {
	t.Helper()
	return call(t, http.MethodPost, l.URL+"/v1/entries", token, bytes.NewReader(lines(items...)))
}

func addToken(t testing.TB, l *testlog.Log, grant ingest.Grant) string {
	t.Helper()
	grant.Role = ingest.Submitter
	token, err := ingest.NewTokens(l.Dir).Add(t.Context(), grant)
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestTokens(t *testing.T) {
	l := testlog.New(t)
	record := testlog.Records(t, "private lease", 1)[0]
	postAs(t, l, "", record).expect(t, 401, "token")
	postAs(t, l, l.Client.Token+"x", record).expect(t, 401, "token")
	postAs(t, l, l.Client.AuditToken, record).expect(t, 403, "submitter")

	token := addToken(t, l, ingest.Grant{Name: "fleet"})
	postAs(t, l, token, record).proves(t, l, record)
	if stored, _ := os.ReadFile(l.Dir.Path(server.TokensFile)); bytes.Contains(stored, []byte(token)) {
		t.Error("a token is stored in the clear")
	}
	if err := ingest.NewTokens(l.Dir).Revoke(t.Context(), "fleet"); err != nil {
		t.Fatal(err)
	}
	time.Sleep(ingest.RevocationDelay)
	postAs(t, l, token, record).expect(t, 401, "token")

	object := l.URL + "/v1/entries/0/object"
	call(t, http.MethodGet, object, "", nil).expect(t, 401, "token")
	call(t, http.MethodGet, object, l.Client.Token, nil).expect(t, 403, "auditor")
	got := call(t, http.MethodGet, object, l.Client.AuditToken, nil)
	if got.body != string(testlog.Objects(t, record)[0].Canonical) || got.header.Get("Cache-Control") != "no-store" {
		t.Errorf("the archive gave %v", got)
	}

	if err := os.WriteFile(l.Dir.Path(server.TokensFile), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	time.Sleep(ingest.RevocationDelay)
	post(t, l, record).expect(t, 503, "unavailable")
}

func TestOpenLogWithNoArchive(t *testing.T) {
	config := testlog.Config(t)
	config.Open, config.Archive = true, false
	config.Signers = []string{edsig.Public(samples.Key("allowed")).String()}
	l := testlog.Start(t, config)
	record := testlog.Records(t, "allowed", 1)[0]
	postAs(t, l, "", record).proves(t, l, record)
	postAs(t, l, "", record, testlog.Records(t, "stranger", 1)[0]).expect(t, 403, "item 1: .*allowed signers")
	call(t, http.MethodGet, l.URL+"/v1/entries/0/object", l.Client.AuditToken, nil).expect(t, 410, "archive")
	call(t, http.MethodGet, l.URL+"/v1/entries/0/object", "", nil).expect(t, 401, "token")
}

func TestATokensSigners(t *testing.T) {
	l := testlog.New(t)
	token := addToken(t, l, ingest.Grant{Name: "fleet", Signers: []edsig.PublicKey{edsig.Public(samples.Key("ours"))}})
	postAs(t, l, token, testlog.Records(t, "ours", 1)...).expect(t, 200, "")
	postAs(t, l, token, testlog.Records(t, "theirs", 1)...).expect(t, 403, "allowed signers")
}

func TestRetriesDoNotUseUpAQuota(t *testing.T) {
	l := testlog.New(t)
	token := addToken(t, l, ingest.Grant{Name: "small", Quota: 3})
	records := testlog.Records(t, "quota", 8)
	postAs(t, l, token, records[:4]...).expect(t, 413, "quota of 3")
	for range 100 {
		postAs(t, l, token, records[:2]...).expect(t, 200, "")
	}
	postAs(t, l, token, records[:3]...).expect(t, 200, "")
	postAs(t, l, token, records[3:6]...).expect(t, 429, "quota")
	postAs(t, l, token, records[:3]...).expect(t, 200, "")
	post(t, l, lines(records...)).expect(t, 200, "")
}

// stall starts a request of the given length and never sends its body. It
// returns once the server has made room for it, or refused.
func stall(t *testing.T, l *testlog.Log, token string, length int) (net.Conn, string) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(l.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST /v1/entries HTTP/1.1\r\nHost: log\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", token, length)
	var status string
	if _, err := fmt.Fscanf(conn, "HTTP/1.1 %s", &status); err != nil {
		t.Fatal(err)
	}
	return conn, status
}

func TestOneSubmitterCannotTakeAllTheRoom(t *testing.T) {
	l := testlog.New(t)
	second, third := addToken(t, l, ingest.Grant{Name: "second"}), addToken(t, l, ingest.Grant{Name: "third"})
	var held []net.Conn
	for i, step := range []struct {
		token  string
		length int
		status string
	}{
		{l.Client.Token, entry.MaxRequestBytes + 1, "413"},
		{l.Client.Token, entry.MaxRequestBytes, "100"},
		{l.Client.Token, entry.MaxRequestBytes, "429"},
		{second, entry.MaxRequestBytes, "100"},
		{third, entry.MaxRequestBytes, "503"},
	} {
		conn, status := stall(t, l, step.token, step.length)
		if held = append(held, conn); status != step.status {
			t.Fatalf("request %d got %s, want %s", i, status, step.status)
		}
	}
	wipe := testlog.Records(t, "urgent", 4)
	postAs(t, l, third, wipe...).proves(t, l, wipe...)
	for _, conn := range held {
		conn.Close()
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, status := stall(t, l, l.Client.Token, entry.MaxRequestBytes); status == "100" {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("the room was never given back: %s", status)
		}
	}
}
