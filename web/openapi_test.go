package web_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/wcm"
	"github.com/anchord/anchord/web"
)

// described returns the served description's operations, by the patterns that the mux would have.
func described(t *testing.T, l *testlog.Log) map[string]*routers.Route {
	document, err := openapi3.NewLoader().LoadFromData([]byte(get(t, l, "/openapi.json").body))
	if err == nil {
		err = document.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	routes := map[string]*routers.Route{}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			routes[method+" "+strings.Replace(path, "{path}", "{path...}", 1)] = &routers.Route{Spec: document, Path: path, PathItem: item, Method: method, Operation: operation}
		}
	}
	return routes
}

func TestOpenAPIListsEveryRoute(t *testing.T) {
	got, want := slices.Sorted(maps.Keys(described(t, quiet(t)))), append(web.Patterns(), "GET /metrics")
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("it describes\n%q\nbut the routes are\n%q", got, want)
	}
}

func TestOpenAPIFitsRealAnswers(t *testing.T) {
	l := testlog.New(t)
	routes, mux := described(t, l), http.NewServeMux()
	for pattern := range routes {
		mux.Handle(pattern, http.NotFoundHandler())
	}
	openapi3filter.RegisterBodyDecoder("application/jsonl", openapi3filter.PlainBodyDecoder)
	untried := maps.Clone(routes)
	try := func(status int, path, token string, body ...[]byte) {
		t.Helper()
		method := http.MethodGet
		if body != nil {
			method = http.MethodPost
		}
		request, _ := http.NewRequest(method, l.URL+path, nil)
		_, pattern := mux.Handler(request)
		r := call(t, method, l.URL+path, token, bytes.NewReader(lines(body...))).expect(t, status, "")
		for name := range request.URL.Query() {
			if routes[pattern].Operation.Parameters.GetByInAndName("query", name) == nil {
				t.Errorf("%s: %s is not described", path, name)
			}
		}
		if err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: routes[pattern]},
			Status:                 r.status, Header: r.header, Body: io.NopCloser(strings.NewReader(r.body)),
			Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		if status == http.StatusOK {
			delete(untried, pattern)
		}
	}
	attempt, submitter, auditor := samples.NewAttempt("described", time.Now()), l.Client.Token, l.Client.AuditToken
	signer := "signer:" + edsig.Public(attempt.RecordKey).String()
	try(200, "/v1/history?key="+signer, "")
	root, _ := vstd.Root{Device: "gpu"}.Sign(attempt.RecordKey, "")
	evidence := append(attempt.Lease(1, wcm.LapseDetected), attempt.Sweep(attempt.Nonce, false), root.Canonical)
	try(200, "/v1/entries", submitter, evidence[0])
	try(202, "/v1/entries?wait=durable", submitter, evidence...)
	try(200, "/v1/entries", submitter, evidence...)
	try(400, "/v1/entries", submitter, []byte("{}"))
	try(401, "/v1/entries", "", evidence...)
	try(403, "/v1/entries", auditor, evidence...)
	limited := addToken(t, l, ingest.Grant{Name: "limited", Role: ingest.Submitter, Quota: 2})
	more := testlog.Records(t, "more", 4)
	try(413, "/v1/entries", limited, more...)
	try(200, "/v1/entries", limited, more[:2]...)
	try(429, "/v1/entries", limited, more[2:]...)

	try(200, "/v1/history?key="+signer+"&key=model:"+attempt.Weights+"&key=stream:"+strings.Repeat("0", 64), "")
	seal := l.Log.Index().Status().Seal.Index
	try(200, fmt.Sprintf("/v1/history?key=%s&seal=%d&before=%d", signer, seal, l.Submit(t, root.Canonical)[0].Index), "")
	try(400, "/v1/history?key=none", "")
	for index := range seal + 1 {
		try(200, fmt.Sprint("/v1/entries/", index), "")
	}
	for path, status := range map[string]int{
		"/v1/entries/999": 404, "/v1/entries/01": 400, "/v1/entries/0/proof": 200, "/v1/entries/0/proof?checkpoint=first": 200,
		"/v1/entries/999/proof": 404, "/v1/entries/0/object": 401, "/v1/consistency?old=1&new=3": 200, "/v1/consistency?old=0&new=3": 200,
		"/v1/consistency?old=3&new=3": 200, "/v1/consistency?old=3&new=1": 400, "/v1/consistency?old=1&new=999": 404,
		"/tile/0/000.p/2": 200, "/tile/0/001": 404, "/tile/entries/000.p/2": 200, "/tile/entries/001": 404,
		"/checkpoint": 200, "/healthz": 200, "/readyz": 200, "/metrics": 200, "/openapi.json": 200,
	} {
		try(status, path, "")
	}
	try(200, "/v1/entries/0/object", auditor)
	try(403, "/v1/entries/0/object", submitter)
	try(200, fmt.Sprint("/v1/objects?index=0,", seal), auditor)
	try(400, "/v1/objects?index=0,x", auditor)
	try(401, "/v1/objects?index=0", "")
	try(403, "/v1/objects?index=0", submitter)
	try(404, "/v1/objects?index=0,999", auditor)
	try(410, fmt.Sprintf("/v1/entries/%d/object", seal), auditor)
	if len(untried) > 0 {
		t.Errorf("no success was checked for %q", slices.Collect(maps.Keys(untried)))
	}
}
