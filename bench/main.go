// Command bench builds anchord, runs it beside its peers on loopback, and prints
// the figures of docs/benchmarks.md, which explains the method. It needs Linux.
//
// A scenario is one file that calls register in init.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

type options struct {
	rounds       int
	smoke, peers bool
	write        bool
	cache        string
	profiles     string
	bigEntries   int
}

func main() {
	log.SetFlags(log.Ltime)
	userCache, _ := os.UserCacheDir()
	var o options
	flag.IntVar(&o.rounds, "rounds", 3, "how many times to measure each figure")
	flag.BoolVar(&o.smoke, "smoke", false, "run each scenario once at a tiny size, to show that it works")
	flag.BoolVar(&o.peers, "peers", true, "install and measure the peers too (default false with -smoke)")
	flag.BoolVar(&o.write, "write", false, "put the figures of these scenarios into "+page)
	flag.StringVar(&o.cache, "dir", filepath.Join(userCache, "anchord-bench"), "`directory` for servers' data, and for what is kept between runs")
	flag.StringVar(&o.profiles, "profile", "", "`directory` in which to save CPU and heap profiles of the server under each load")
	flag.IntVar(&o.bigEntries, "entries", 10_000_000, "the size of the large log")
	flag.Usage = usage
	flag.Parse()
	if o.smoke {
		given := map[string]bool{}
		flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
		o.rounds, o.bigEntries, o.peers = 1, 10_000, o.peers && given["peers"]
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench: error:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprint(os.Stderr, "Usage: go run ./bench [flags] [scenario...]\n\nScenarios (default all):\n")
	for _, s := range scenarios {
		fmt.Fprintf(os.Stderr, "  %-9s %s\n", s.name, s.title)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
	fmt.Fprint(os.Stderr, "\nExample:\n  go run ./bench -peers=false -rounds 1 latency batches\n")
}

func run(ctx context.Context, o options, names []string) error {
	chosen, err := choose(names)
	switch {
	case err != nil:
		return err
	case o.rounds < 1:
		return errors.New("-rounds must be at least 1")
	case o.bigEntries < 10_000:
		return errors.New("-entries must be at least 10000")
	case o.write && (o.smoke || o.profiles != ""):
		return errors.New("figures taken with -smoke or -profile are not fit for -write")
	}
	b := &bench{options: o, ctx: ctx, bestCounts: map[string]int{}}
	defer b.unwind(0)
	if err := attempt(b.prepare); err != nil {
		return err
	}
	var failures []error
	for _, s := range chosen {
		log.Print(s.name)
		began := time.Now()
		b.running, b.figures = s.name, nil
		before := b.yardstick()
		if err := attempt(func() { b.scope(func() { s.run(b) }); b.publish(s, before, b.yardstick()) }); err != nil {
			log.Printf("%s failed: %v", s.name, err)
			failures = append(failures, fmt.Errorf("%s failed", s.name))
		}
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		log.Printf("%s took %v", s.name, time.Since(began).Round(100*time.Millisecond))
	}
	return errors.Join(failures...)
}
