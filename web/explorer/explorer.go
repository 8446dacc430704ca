// Package explorer is the log's pages for people. They are the log's own view and
// prove nothing. Each reads a bounded number of entries, whatever the log's size.
package explorer

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/anchord/anchord/internal/page"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/index"
)

//go:embed templates
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(page.Templates().ParseFS(files, "templates/*.html"))
})

// lagToMention is beyond what the index of a busy, healthy log falls behind.
const lagToMention = 50_000

type explorer struct {
	log    *log.Log
	policy string
	recent recentCache
	// turns bounds how many pages read the log at once.
	turns *semaphore.Weighted
}

// A view is the content of one page.
type view struct {
	template, title string
	content         any
}

// A refusal is an error that the visitor can act on.
type refusal struct {
	status        int
	Title, Detail string
}

func (r *refusal) Error() string { return r.Detail }

func notFound(title, format string, args ...any) error {
	return &refusal{http.StatusNotFound, title, fmt.Sprintf(format, args...)}
}

// badAddress does not quote the address, in case it is an id that was meant to be secret.
func badAddress(wanted string) error {
	return &refusal{http.StatusBadRequest, "This address is not valid", "It should hold " + wanted + "."}
}

// A Handler writes a page, or returns the log's own failure having written nothing.
type Handler = func(http.ResponseWriter, *http.Request) error

// Routes returns the pages by their patterns.
func Routes(l *log.Log) map[string]Handler {
	x := &explorer{log: l, policy: page.Policy() + "; frame-ancestors 'none'", turns: semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0), 4)))}
	return map[string]Handler{
		"GET /{$}":           x.show(x.overview),
		"GET /entry/{index}": x.show(x.entry),
		"GET /stream/{id}":   x.show(x.stream),
		"GET /signers/{id}":  x.show(x.list("stream")),
		"GET /signer/{id}":   x.show(x.list("signer")),
		"GET /model/{id}":    x.show(x.list("model")),
		"GET /search":        x.show(func(*http.Request) (view, error) { return view{"search", "Search", nil}, nil }),
		"POST /search":       x.search,
	}
}

func (x *explorer) show(build func(*http.Request) (view, error)) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		v, err := x.inTurn(r, build)
		if err != nil {
			return x.refuse(w, r, err)
		}
		return x.render(w, r, http.StatusOK, v)
	}
}

func (x *explorer) inTurn(r *http.Request, build func(*http.Request) (view, error)) (view, error) {
	if err := x.turns.Acquire(r.Context(), 1); err != nil {
		return view{}, err
	}
	defer x.turns.Release(1)
	return build(r)
}

func (x *explorer) refuse(w http.ResponseWriter, r *http.Request, err error) error {
	if errors.Is(err, index.ErrBadQuery) {
		err = badAddress("the index of an entry of this list, after before=")
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		return x.render(w, r, refused.status, view{"refusal", refused.Title, refused})
	}
	return err
}

func (x *explorer) render(w http.ResponseWriter, r *http.Request, status int, v view) error {
	var content, whole bytes.Buffer
	if err := templates().ExecuteTemplate(&content, v.template, v.content); err != nil {
		return err
	}
	indexed, published := x.log.Index().Status().Size, x.log.Published().Size
	frame := struct {
		Title, Origin      string
		Base, Self         string // Links are relative, so that the pages work under a proxy's prefix.
		Halted, Lagging    bool
		Indexed, Published uint64
		Content            template.HTML
	}{
		Title: v.title, Origin: x.log.Policy().Logs[0].Origin, Base: "./" + strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1),
		Halted: x.log.Halted() != nil, Lagging: indexed+lagToMention < published, Indexed: indexed, Published: published,
		Content: template.HTML(content.String()),
	}
	caching := "no-store"
	if status == http.StatusOK {
		caching, frame.Self = "no-cache", "."+r.URL.RequestURI()
	}
	if err := templates().ExecuteTemplate(&whole, "frame", frame); err != nil {
		return err
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Cache-Control", caching)
	header.Set("Content-Security-Policy", x.policy)
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = whole.WriteTo(w) // The visitor has gone, and there is nobody to tell.
	return nil
}

// before reads where a page of a list ends. Zero asks for the newest entries.
func before(r *http.Request) (uint64, error) {
	if !r.URL.Query().Has("before") {
		return 0, nil
	}
	n, err := checkpoint.ParseSize(r.URL.Query().Get("before"))
	if err != nil {
		return 0, index.ErrBadQuery
	}
	return n, nil
}

func (x *explorer) nothingUnder(what string) error {
	return notFound("Nothing is anchored for this "+what, "The log finds nothing for it among its first %s. Only anchor-verify can prove that.",
		page.Count(x.log.Index().Status().Size, "entry", "entries"))
}
