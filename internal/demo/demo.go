// Package demo runs a real log with three real witnesses, anchors freshly signed
// evidence in it, some of it dishonest, and asks the verifier for its verdicts.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/httpserve"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/witness"
)

const anyPort = "127.0.0.1:0"

// Config says where a demonstration runs.
type Config struct {
	// Dir gets a new, numbered folder. Nothing else in it is touched.
	Dir    string
	Listen string
	// OrAnyPort takes a free port on loopback if Listen cannot be had.
	OrAnyPort bool
	Logger    *slog.Logger
}

// A Result is what a demonstration has to show.
type Result struct {
	Dir, URL string
	Cases    []Case
}

// Run starts the servers, hands the verdicts to show, and serves until ctx ends.
func Run(ctx context.Context, config Config, show func(*Result)) (err error) {
	d := &demo{logger: config.Logger}
	if d.dir, err = newFolder(config.Dir); err != nil {
		return err
	}
	// The witnesses outlast the log, which would otherwise report them as failing.
	witnessing, stopWitnesses := context.WithCancel(context.WithoutCancel(ctx))
	log, err := d.open(witnessing, config)
	if err == nil {
		err = d.serve(ctx, log, show)
	}
	stopWitnesses()
	if err = errors.Join(err, d.witnesses.Wait()); log == nil {
		err = errors.Join(err, os.RemoveAll(d.dir)) // It holds only what this run made.
	}
	return err
}

type demo struct {
	dir       string
	logger    *slog.Logger
	witnesses errgroup.Group
	client    *client.Client
}

func (d *demo) path(name string) string { return filepath.Join(d.dir, name) }

func newFolder(parent string) (string, error) {
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		dir := filepath.Join(parent, strconv.Itoa(n))
		if err := os.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
	}
}

// open starts the witnesses, which serve until ctx ends, and opens the log.
func (d *demo) open(ctx context.Context, config Config) (*server.Server, error) {
	settings := server.Defaults()
	settings.Data, settings.Listen, settings.Origin = d.path("log"), config.Listen, "anchord.local/demo"
	settings.WitnessInterval = 0
	policy, err := server.Init(ctx, settings)
	if err != nil {
		return nil, err
	}
	var lines strings.Builder
	names := []string{"witness-a", "witness-b", "witness-c"}
	for _, name := range names {
		w, err := witness.Open(witness.Config{Dir: d.path(name), Name: name, Logger: d.logger})
		if err != nil {
			return nil, err
		}
		w.SetLogs(policy.Logs)
		listener, err := httpserve.Listen(anyPort, "", "")
		if err != nil {
			return nil, errors.Join(err, w.Close())
		}
		d.witnesses.Go(func() error { return errors.Join(listener.Serve(ctx, w, d.logger), w.Close()) })
		lines.WriteString(witness.PolicyLines(w.Keys(), listener.URL))
	}
	fmt.Fprintf(&lines, "group majority 2 %s\nquorum majority\n", strings.Join(names, " "))
	settings.Witnesses = d.path("witnesses")
	if err := os.WriteFile(settings.Witnesses, []byte(lines.String()), 0o644); err != nil {
		return nil, err
	}
	log, err := server.Open(ctx, settings, d.logger)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "listen" && config.OrAnyPort {
		settings.Listen = anyPort
		log, err = server.Open(ctx, settings, d.logger)
	}
	if err != nil {
		return nil, err
	}
	return log, nil
}

func (d *demo) serve(ctx context.Context, log *server.Server, show func(*Result)) error {
	tasks, running := errgroup.WithContext(ctx)
	tasks.Go(func() error { return log.Serve(running) })
	tasks.Go(func() error {
		if err := d.perform(running, log, show); ctx.Err() == nil {
			return err
		}
		return nil // It was interrupted.
	})
	return tasks.Wait()
}

func (d *demo) perform(ctx context.Context, log *server.Server, show func(*Result)) (err error) {
	if d.client, err = client.New(log.URL); err != nil {
		return err
	}
	defer d.client.HTTP.CloseIdleConnections()
	d.client.Policy = log.Log.Policy()
	if d.client.Token, err = textfile.ReadToken(server.Directory(d.path("log")).Path(server.SubmitTokenFile)); err != nil {
		return err
	}
	s := newStory()
	if s.err != nil {
		return s.err
	}
	for name, content := range s.files {
		if err := os.WriteFile(d.path(name), content, 0o600); err != nil {
			return err
		}
	}
	if err := d.anchor(ctx, s.anchored...); err != nil {
		return err
	}
	for i := range s.cases {
		if err := d.judge(ctx, &s.cases[i]); err != nil {
			return err
		}
	}
	if ctx.Err() == nil {
		show(&Result{d.dir, log.URL, s.cases})
	}
	return d.keepRenewing(ctx, s.running)
}
