package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	page         = "docs/benchmarks.md"
	figuresBegin = "<!-- figures: written by `go run ./bench -write` -->\n"
	figuresEnd   = "<!-- end of figures -->\n"
)

// publish prints a scenario's table, with the yardstick as it was measured before and after.
func (b *bench) publish(s scenario, before, after float64) {
	if len(b.figures) == 0 {
		return
	}
	text := fmt.Sprintf("### %s\n\n%s\n`go run ./bench -rounds %d %s`, %s, on %s. Yardstick: %s before, %s after.\n\n",
		s.title, table(b.figures), b.rounds, s.name, time.Now().Format(time.DateOnly), machine(b.cache), seconds(before), seconds(after))
	fmt.Print(text)
	if b.write {
		path := filepath.Join(b.root, page)
		check(os.WriteFile(path, []byte(must(withTable(string(must(os.ReadFile(path))), text))), 0o644))
	}
}

func table(figures []*figure) string {
	var text strings.Builder
	text.WriteString("| Figure | Median | Range | Goal |\n|---|--:|--:|---|\n")
	for _, f := range figures {
		middle, spread := median(f.samples), ""
		if low, high := f.unit(slices.Min(f.samples)), f.unit(slices.Max(f.samples)); low != high {
			spread = low + " to " + high
		}
		var goals []string
		for _, g := range f.goals {
			outcome := "**missed**"
			if g.met(middle) {
				outcome = "met"
			}
			goals = append(goals, fmt.Sprintf("%s %s: %s", g.words, f.unit(g.bound), outcome))
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s |\n", f.name, f.unit(middle), spread, strings.Join(goals, "; "))
	}
	return text.String()
}

// withTable puts one scenario's table among a page's figures, and keeps the other scenarios' tables.
func withTable(document, fresh string) (string, error) {
	before, rest, begun := strings.Cut(document, figuresBegin)
	figures, after, ended := strings.Cut(rest, figuresEnd)
	if !begun || !ended {
		return "", fmt.Errorf("%s has lost the comments that mark its figures", page)
	}
	tables := map[string]string{}
	for _, text := range strings.Split(figures+fresh, "### ")[1:] {
		title, _, _ := strings.Cut(text, "\n")
		tables[title] = "### " + text
	}
	figures = "\n"
	for _, s := range scenarios {
		figures += tables[s.title]
	}
	return before + figuresBegin + figures + figuresEnd + after, nil
}
