//go:build linux

package e2e

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/internal/testlog"
)

var killRounds = flag.Int("kill-rounds", 15, "how often TestKilledUnderLoad kills the log")

func TestKilledUnderLoad(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	dir, random := t.TempDir(), rand.New(rand.NewPCG(7, 9))
	for range *killRounds {
		s := serve(t, dir, "--seal-interval", "10ms")
		auditor.RememberCheckpoint(must(s.client().Checkpoint(t.Context()))(t))
		load := s.load(&auditor, 1, 1, 5, 5, 100)
		<-load.acknowledged
		time.Sleep(time.Duration(random.IntN(100_000)) * time.Microsecond)
		s.kill()
		load.end()
	}
	s := serve(t, dir)
	s.anchor(&auditor, 1)
	s.audit(&auditor)
	t.Logf("%d acknowledged entries survived %d kills", auditor.Promises(), *killRounds)
}

func TestSIGTERMUnderLoadIsClean(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	s := serve(t, t.TempDir())
	load := s.load(&auditor, 1, 100)
	<-load.acknowledged
	s.stop()
	load.end()
	if output := s.output.Load(); strings.Contains(output, "ERROR") {
		t.Error(output)
	}
	serve(t, s.dir).audit(&auditor)
}

func TestDiskFull(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	s := serve(t, t.TempDir())
	s.anchor(&auditor, 5)
	if err := unix.Prlimit(s.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 2 << 20, Max: 2 << 20}, nil); err != nil {
		t.Fatal(err)
	}
	load := s.load(&auditor, 1, 5, 100)
	s.expectHalted()
	load.end()
	if s.status("/checkpoint") != 200 || s.status("/v1/entries/0/proof") != 200 {
		t.Error("reads stopped too")
	}
	s.kill()
	s = serve(t, s.dir)
	s.anchor(&auditor, 5)
	s.audit(&auditor)
}

// trace attaches strace to the log, and returns the path of what it writes.
func (s *served) trace(args ...string) (*process, string) {
	path := filepath.Join(s.t.TempDir(), "trace")
	p := start(s.t, sharedtest.Program(s.t, "strace"), append([]string{"-f", "-y", "-o", path, "-p", strconv.Itoa(s.cmd.Process.Pid)}, args...)...)
	p.await("attached")
	return p, path
}

func (p *process) detach() {
	_ = p.cmd.Process.Signal(os.Interrupt)
	<-p.ended.Done()
}

func TestTheSyncComesBeforeTheAnswer(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir(), "--seal-interval", "1h")
	tracer, path := s.trace("-e", "trace=read,write,pwrite64,fsync,fdatasync")
	s.anchor(new(testlog.Auditor), 1)
	s.status("/healthz") // So that the answer's own line has been written.
	tracer.detach()
	order := regexp.MustCompile(`(?s)POST /v1/entries.*pwrite64\(\d+<\S+log.db-wal>.*sync\(\d+<\S+log.db-wal>.*anchord-mark.*HTTP/1.1 200.*GET /healthz`)
	if trace := must(os.ReadFile(path))(t); !order.Match(trace) {
		t.Errorf("not a write, a sync, the mark and then the answer:\n%s", trace)
	}
}

func TestAFailedSystemCallStopsSigning(t *testing.T) {
	t.Parallel()
	for _, calls := range []string{"fsync,fdatasync", "pwrite64"} {
		var auditor testlog.Auditor
		s := serve(t, t.TempDir())
		load := s.load(&auditor, 1, 50)
		<-load.acknowledged
		tracer, _ := s.trace("-e", "trace="+calls, "-e", "inject="+calls+":error=EIO")
		s.await("stopped signing")
		tracer.detach() // The disk is well again, but that must not be enough.
		load.end()
		signed := must(s.client().Checkpoint(t.Context()))(t)
		s.expectHalted()
		if auditor.RememberCheckpoint(signed); string(must(s.client().Checkpoint(t.Context()))(t)) != string(signed) {
			t.Errorf("%s: it signed again", calls)
		}
		s.kill()
		s = serve(t, s.dir)
		s.anchor(&auditor, 1)
		s.audit(&auditor)
	}
}

func TestAStalledDiskPromisesNothing(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	s := serve(t, t.TempDir(), "--seal-interval", "1h")
	tracer, _ := s.trace("-e", "trace=fdatasync", "-e", "inject=fdatasync:delay_enter=60s")
	s.submit(sample("lease.json"), "--patience", "0s").expect(1, "503")
	if s.status("/readyz") != 503 {
		t.Error("it is ready")
	}
	tracer.kill()
	s.submit(sample("lease.json")).expect(0, "anchored 7 entries")
	s.anchor(&auditor, 1)
	s.audit(&auditor)
}
