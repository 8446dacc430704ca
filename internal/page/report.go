package page

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/verdict"
)

//go:embed report.html
var reportPage string

const maxTimelines = 12

// A Report is one run of the verifier, as a page that needs no other file.
type Report struct {
	*verdict.Report
	// Command is what was run, less its flags, which may hold secrets.
	Command string
	Version string
	Now     time.Time
	At      time.Time // As of when the evidence was judged, if the verifier named a time.
	Origins []string  // Of the logs that the verifier's policy names.
	Streams []Named
}

// Named is a stream with what the report's checks call it.
type Named struct {
	Name string
	Stream
}

// Write writes the page.
func (r Report) Write(w io.Writer) error {
	type drawn struct {
		Name string
		*Timeline
	}
	view := struct {
		Report
		Timelines []drawn
		Undrawn   uint64
	}{Report: r}
	for _, stream := range r.troubledFirst() {
		if len(view.Timelines) == maxTimelines {
			view.Undrawn++
		} else if timeline := Draw(stream.Stream); len(timeline.Steps) > 0 {
			view.Timelines = append(view.Timelines, drawn{stream.Name, timeline})
		}
	}
	return template.Must(Templates().Parse(reportPage)).Execute(w, view)
}

// troubledFirst puts first the streams that a check other than a PASS is named after, with or without one more word.
func (r Report) troubledFirst() []Named {
	worst := map[string]verdict.Verdict{}
	for _, check := range r.Checks {
		if check.Verdict == verdict.Pass {
			continue
		}
		for _, name := range []string{check.Name, check.Name[:max(strings.LastIndexByte(check.Name, ' '), 0)]} {
			worst[name] = verdict.Worst(worst[name], check.Verdict)
		}
	}
	var failed, doubted, others []Named
	for _, stream := range r.Streams {
		switch v, troubled := worst[stream.Name]; {
		case v == verdict.Fail:
			failed = append(failed, stream)
		case troubled:
			doubted = append(doubted, stream)
		default:
			others = append(others, stream)
		}
	}
	return slices.Concat(failed, doubted, others)
}
