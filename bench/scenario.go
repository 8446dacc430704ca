package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A scenario measures one kind of work and becomes one table.
type scenario struct {
	name  string // On the command line.
	title string // The table's heading.
	order int    // Scenarios run and are listed from the lowest.
	run   func(b *bench)
}

var scenarios []scenario

func register(s scenario) {
	scenarios = append(scenarios, s)
	slices.SortStableFunc(scenarios, func(a, b scenario) int { return cmp.Compare(a.order, b.order) })
}

func choose(names []string) ([]scenario, error) {
	if len(names) == 0 {
		return scenarios, nil
	}
	var chosen []scenario
	for _, name := range names {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no scenario is called %q; -help lists them", name)
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}

// A bench is what a scenario works with. Like a test, a scenario stops at its
// first error: see check. Use it from one goroutine.
type bench struct {
	options
	ctx        context.Context
	root       string // The module's directory.
	scratch    string // Removed at the end.
	running    string // The scenario's name.
	figures    []*figure
	cleanups   []func()
	bestCounts map[string]int // Of clients, by rival.
}

func (b *bench) prepare() {
	b.root = strings.TrimSpace(string(b.exec("go", "list", "-m", "-f", "{{.Dir}}").output))
	b.cache = must(filepath.Abs(b.cache))
	check(os.MkdirAll(b.cache, 0o700))
	if kind := fileSystem(b.cache); !b.smoke && (kind == "tmpfs" || kind == "ramfs") {
		failf("%s is in memory, where a sync costs nothing; give -dir a directory on a disk", b.cache)
	}
	b.scratch = b.cache
	b.scratch = b.tempDir()
	b.exec("go", "build", "-C", b.root, "-o", b.scratch, "./cmd/anchord", "./cmd/anchor-verify")
}

// anchord and verifier are the paths of the programs, built from this checkout.
func (b *bench) anchord() string  { return filepath.Join(b.scratch, "anchord") }
func (b *bench) verifier() string { return filepath.Join(b.scratch, "anchor-verify") }

// install builds a peer, given as PACKAGE@VERSION, outside our go.mod, and keeps it for later runs.
func (b *bench) install(name, source string) string {
	_, version, _ := strings.Cut(source, "@")
	dir := filepath.Join(b.cache, name+"-"+version)
	if built, _ := os.ReadDir(dir); len(built) == 0 {
		b.exec("env", "GOBIN="+dir, "go", "install", source)
	}
	return filepath.Join(dir, must(os.ReadDir(dir))[0].Name())
}

// size picks between a full run's count and a smoke run's.
func (b *bench) size(full, smoke int) int {
	if b.smoke {
		return smoke
	}
	return full
}

// eachRound calls measure once a round, each time in a scope of its own.
func (b *bench) eachRound(measure func()) {
	for range b.rounds {
		b.scope(measure)
	}
}

// scope calls f, then ends the processes and removes the directories that it made.
func (b *bench) scope(f func()) {
	defer b.unwind(len(b.cleanups))
	f()
}

func (b *bench) cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

func (b *bench) unwind(depth int) {
	for _, f := range slices.Backward(b.cleanups[depth:]) {
		f()
	}
	b.cleanups = b.cleanups[:depth]
}

func (b *bench) tempDir() string {
	dir := must(os.MkdirTemp(b.scratch, "run-"))
	b.cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (b *bench) tempFile(name string, content []byte) string {
	path := filepath.Join(b.tempDir(), name)
	check(os.WriteFile(path, content, 0o600))
	return path
}

type failure struct{ error }

// check ends the scenario if err is not nil.
func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func failf(format string, args ...any) { check(fmt.Errorf(format, args...)) }

func must[T any](v T, err error) T {
	check(err)
	return v
}

// attempt returns the error at which f stopped, if any.
func attempt(f func()) (err error) {
	defer func() {
		switch stopped := recover().(type) {
		case nil:
		case failure:
			err = stopped.error
		default:
			panic(stopped)
		}
	}()
	f()
	return nil
}
