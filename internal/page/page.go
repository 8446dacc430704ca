// Package page is what the explorer and anchor-verify's HTML report share: the
// stylesheet, the frame of a page, and a stream drawn as a timeline. It does no
// I/O, and parses nothing until a page is wanted.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/anchord/anchord/verdict"
)

var (
	//go:embed style.css
	stylesheet string
	//go:embed parts.html
	parts string
)

// Policy is a content security policy that admits the stylesheet, the icon and nothing else.
func Policy() string {
	sum := sha256.Sum256([]byte(lineFeeds(stylesheet)))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'; img-src data:; base-uri 'self'; form-action 'self'"
}

// A browser hashes a style with its line ends made uniform, whatever a checkout made of them.
func lineFeeds(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// Templates returns a new set that holds the shared parts, for a caller to add its pages to.
func Templates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"stylesheet": func() template.CSS { return template.CSS(lineFeeds(stylesheet)) },
		"policy":     Policy,
		"printable":  verdict.Printable,
		"number":     Number,
		"count":      Count,
		"short":      Short,
		"stamp":      Stamp,
		"ago":        Ago,
		"badge":      Badge,
		"tone":       ToneOf,
		"title":      Title,
		"place":      Place,
		"seconds":    func(d time.Duration) uint64 { return uint64(d / time.Second) },
	}).Parse(parts))
}

// A Tone is how something bears on a verdict. It is also a class of the stylesheet.
type Tone string

// The tones.
const (
	Plain Tone = "plain"
	Info  Tone = "info"
	Good  Tone = "good"
	Doubt Tone = "doubt"
	Bad   Tone = "bad"
)

// ToneOf returns a verdict's tone.
func ToneOf(v verdict.Verdict) Tone {
	return [...]Tone{verdict.Pass: Good, verdict.Fail: Bad, verdict.Unknown: Doubt, verdict.Unsupported: Plain}[v]
}

// Badge is a word in a tone, which the stylesheet marks with a sign as well as a colour.
func Badge(tone Tone, text string) template.HTML {
	return template.HTML(`<span class="badge ` + template.HTMLEscapeString(string(tone)) + `">` + template.HTMLEscapeString(text) + `</span>`)
}

// Number groups digits by thousands.
func Number(n uint64) string { return humanize.Comma(int64(n)) }

// Count writes a number with the noun that fits it.
func Count(n uint64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return Number(n) + " " + many
}

// Short is the start of a hash or key, behind its form if it has one.
func Short(id fmt.Stringer) string {
	text := id.String()
	return text[:min(len(text), strings.IndexByte(text, ':')+11)] + "…"
}

// Stamp writes a time in UTC.
func Stamp(t time.Time) string { return t.UTC().Format(time.DateTime) }

// Ago says roughly how long ago a time was.
func Ago(t time.Time) string {
	if time.Since(t) < time.Second {
		return "just now"
	}
	return humanize.Time(t)
}
