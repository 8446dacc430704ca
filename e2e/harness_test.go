package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/internal/watch"
	"github.com/anchord/anchord/log/checkpoint"
)

// binDir holds anchord and anchor-verify, built once for all the tests.
var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "anchord-e2e"); err == nil {
		build := exec.Command("go", "build", "-o", binDir, "../cmd/...")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "building the programs:", err)
	}
	os.RemoveAll(binDir)
	os.Exit(status)
}

func sample(name string) string { return filepath.Join(sharedtest.Root(), "samples", name) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// saved writes lines to a new file and returns its path.
func saved(t testing.TB, name string, lines ...[]byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, append(bytes.Join(lines, []byte("\n")), '\n'), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// program returns the path of one of ours, or any other name as it is.
func program(name string) string {
	if name == "anchord" || name == "anchor-verify" {
		return filepath.Join(binDir, name)
	}
	return name
}

// An outcome is how a program ended.
type outcome struct {
	t              testing.TB
	command        string
	status         int
	stdout, stderr string
}

// run runs a program to its end.
func run(t testing.TB, name string, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program(name), args...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return outcome{t, name + " " + strings.Join(args, " "), cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// expect demands an exit status, and that each pattern matches standard output or error.
func (o outcome) expect(status int, patterns ...string) outcome {
	o.t.Helper()
	output := o.stdout + o.stderr
	if o.status != status {
		o.t.Fatalf("%s: exit status %d, want %d\n%s", o.command, o.status, status, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			o.t.Fatalf("%s: no match for %q in\n%s", o.command, pattern, output)
		}
	}
	return o
}

// A process is a program that runs until it is stopped or the test ends.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output watch.Value[string] // Both streams.
	ended  context.Context
}

func (p *process) Write(data []byte) (int, error) {
	p.output.Update(func(text *string) { *text += string(data) })
	return len(data), nil
}

func start(t testing.TB, name string, args ...string) *process {
	t.Helper()
	ended, end := context.WithCancel(context.Background())
	p := &process{t: t, cmd: exec.Command(program(name), args...), ended: ended}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { _ = p.cmd.Wait(); end() }()
	t.Cleanup(sync.OnceFunc(func() {
		if p.kill(); t.Failed() {
			t.Logf("%s %s:\n%s", name, strings.Join(args, " "), p.output.Load())
		}
	}))
	return p
}

// await waits for output that matches pattern, and returns the match's last group.
func (p *process) await(pattern string) string {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ended, time.Minute)
	defer cancel()
	wanted := regexp.MustCompile(pattern)
	_, _ = p.output.Await(ctx, wanted.MatchString)
	match := wanted.FindStringSubmatch(p.output.Load())
	if match == nil {
		p.t.Fatalf("%s never printed %q", p.cmd, pattern)
	}
	return match[len(match)-1]
}

// kill is kill -9.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended.
	<-p.ended.Done()
}

// stop sends SIGTERM and demands a clean exit.
func (p *process) stop() {
	p.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	<-p.ended.Done()
	if status := p.cmd.ProcessState.ExitCode(); status != 0 {
		p.t.Fatalf("%s: exit status %d after SIGTERM", p.cmd, status)
	}
}

// A served log is a running `anchord serve`.
type served struct {
	*process
	dir, url string
}

// serve runs the log in dir, new or not, on a free port. It seals without delay
// unless args say otherwise; they may also name the address.
func serve(t testing.TB, dir string, args ...string) *served {
	t.Helper()
	p := start(t, "anchord", append([]string{"serve", "--data", dir, "--listen", "127.0.0.1:0", "--seal-interval", "0s"}, args...)...)
	return &served{p, dir, p.await(`msg=serving url=(\S+)`)}
}

func (s *served) file(name string) string { return filepath.Join(s.dir, name) }

// submit runs `anchord submit` against the log.
func (s *served) submit(args ...string) outcome {
	s.t.Helper()
	return run(s.t, "anchord", append([]string{"submit", "--data", s.dir}, args...)...)
}

// verify runs anchor-verify with the log's policy.
func (s *served) verify(args ...string) outcome {
	s.t.Helper()
	return run(s.t, "anchor-verify", append(args, "--log-policy", s.file("policy"))...)
}

// client returns a client with both tokens and the log's policy, which tries each request once.
func (s *served) client() *client.Client {
	s.t.Helper()
	read := func(name string) string { return strings.TrimSpace(string(must(os.ReadFile(s.file(name)))(s.t))) }
	c := must(client.New(s.url))(s.t)
	c.Token, c.AuditToken, c.Patience = read("submit.token"), read("audit.token"), 0
	c.Policy = must(checkpoint.ParsePolicy([]byte(read("policy"))))(s.t)
	return c
}
