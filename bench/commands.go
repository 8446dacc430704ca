package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/wcm"
)

func init() {
	register(scenario{"offline", "Other commands that need no log, as processes", 66, offlineCommands})
	register(scenario{"small", "Commands against a log: a lease of 5 records, and one other", 70, func(b *bench) {
		b.eachRound(func() { logCommands(b, shortLease, 1) })
	}})
	register(scenario{"wide", "Commands against a log: a lease of 50,000 records, and 2,000 others", 71, func(b *bench) {
		logCommands(b, b.size(50_000, 500), b.size(2000, 20))
	}})
	register(scenario{"fleet", "Commands against a log: 40,000 leases, each with its own pinned key", 71, fleet})
	register(scenario{"kinds", "Sweeps and roots in batches of 256, and the remaining routes", 72, otherKinds})
}

func offlineCommands(b *bench) {
	sample := func(name string) string { return filepath.Join(b.root, "samples", name) }
	attempt, trust := samples.NewAttempt("", samples.Start), sample("trust.yaml")
	b.eachRound(func() {
		measure := func(name string, goals []goal, args ...string) {
			b.record(name, seconds, b.typicalRun(func() execution { return b.exec(b.verifier(), args...) }), goals...)
		}
		measure("`anchor-verify check`, on a whole case", []goal{under(30e-3)}, "check", sample("case"), "--trust", sample("case-trust.yaml"))
		measure("`anchor-verify sweep`", nil, "sweep", sample("sweep.json"), "--trust", trust, "--nonce", strings.TrimSpace(string(must(os.ReadFile(sample("nonce.txt"))))))
		measure("`anchor-verify renewal`", nil, "renewal", sample("renewal.json"), "--evidence", sample("renewal-evidence.json"), "--trust", trust,
			"--weights", attempt.Weights, "--manifest", attempt.Manifest, "--at", samples.Start.Add(samples.Step).Format(time.RFC3339))
		measure("`anchor-verify snp`", nil, "snp", sample("snp/report.bin"), "--trust", sample("snp/trust.yaml"))
		measure("`anchor-verify vstd`", nil, "vstd", sample("vstd/receipt.json"), "--hmac-keys", sample("vstd/hmac-keys.json"))
		measure("`anchor-verify --help`", nil, "--help")
	})
}

// recordCommand runs a command once, and records its time and, if it ran long enough to tell, its peak memory.
func (b *bench) recordCommand(name, program string, args ...string) execution {
	run := b.exec(program, args...)
	if b.record(name, seconds, run.seconds); run.seconds > 0.25 {
		b.record(name+": peak memory", byteCount, run.memory)
	}
	return run
}

// trustFile pins the key of the long lease, and those of so many others.
func (b *bench) trustFile(others int) string {
	keys := []string{publicKeyFor("lease")}
	for i := range others {
		keys = append(keys, publicKeyFor(shortLeaseName("other", i)))
	}
	return b.tempFile("trust.yaml", fmt.Appendf(nil, "lease_keys: [\"%s\"]\n", strings.Join(keys, `", "`)))
}

// logCommands follows one lease through every command, on a log that also holds other leases of its model.
func logCommands(b *bench, records, others int) {
	lease, trust, out := b.leaseFile(records), b.trustFile(others), b.tempDir()
	path := func(name string) string { return filepath.Join(out, name) }
	operate := func(name string, args ...string) { b.recordCommand("`anchord "+name+"`", b.anchord(), args...) }
	operate("init", "init", "--data", path("log"))
	s := b.serve(path("log"))
	verify := func(name string, args ...string) {
		b.recordCommand("`anchor-verify "+name+"`", b.verifier(), s.logFlags(args...)...)
	}
	judge := func(name string, args ...string) { // The cached lease was signed long ago.
		verify(name, append(args, "--trust", trust, "--max-delay", "off")...)
	}
	b.anchor(s, shortLeases("other", others*shortLease))
	old := b.tempFile("old", b.get(s.url()+"/checkpoint"))
	operate("submit --receipts", s.submitFlags(lease, "--receipts", path("receipts"))...)
	b.awaitIndex(s)
	judge("lease", "lease", lease)
	judge("history --save", "history", lease, "--save", path("history"))
	judge("custody", "custody", "--weights", weights)
	judge("recover", "recover", lease, "--out", path("recovered"), "--audit-token-file", s.file("audit.token"))
	verify("inclusion", "inclusion", lease, "--receipts", path("receipts"))
	verify("consistency", "consistency", old, b.tempFile("new", b.get(s.url()+"/checkpoint")))
	verify("audit --save", "audit", "--state", path("audit"), "--save", path("mirror"))
	judge("monitor --once", "monitor", "--once", "--state", path("monitor"))
	b.recordCommand("`anchor-verify lease --history`", b.verifier(), "lease", lease, "--trust", trust, "--max-delay", "off",
		"--log-policy", s.file("policy"), "--history", path("history"))
	operate("fsck", "fsck", "--data", s.dir)
	operate("backup", "backup", path("backup"), "--data", s.dir)
	s.stop()
	operate("restore", "restore", path("backup"), "--data", path("restored"), "--latest")
	operate("erase", "erase", leaseStream("lease").String(), "--data", s.dir)
}

func fleet(b *bench) {
	leases := b.size(40_000, 20)
	s, trust := b.serve(b.tempDir()), b.trustFile(leases)
	b.anchor(s, shortLeases("other", leases*shortLease))
	b.awaitIndex(s)
	judge := func(name string, args ...string) {
		b.recordCommand("`anchor-verify "+name+"`", b.verifier(), s.logFlags(append(args, "--trust", trust)...)...)
	}
	judge("custody", "custody", "--weights", weights)
	judge("history --weights", "history", "--weights", weights)
	judge("monitor --once", "monitor", "--once", "--state", b.tempDir())
}

func otherKinds(b *bench) {
	n := b.size(160, 4) * batchSize
	kinds := []struct {
		name    string
		objects [][]byte
	}{
		{"Sweeps, each under a new key", b.cachedLines("sweeps", n, signSweeps)},
		{"Roots of one device", b.cachedLines("roots", n, func(device string, n int) [][]byte { return signRoots(device, 0, n) })},
	}
	b.eachRound(func() {
		s := b.serve(b.tempDir())
		for _, kind := range kinds {
			b.record(kind.name, perSecond, batchSize*b.submit(b.running, s, inBatches.load(s, kind.objects)).rate())
		}
		b.record("The same roots again, as duplicates", perSecond, batchSize*b.send(s.address, inBatches.load(s, kinds[1].objects)).rate())
		b.timeRoutes(s)
		b.timeRoute(s, "/v1/entries/{index}/object", func(i int) string { return fmt.Sprintf("/v1/entries/%d/object", scattered(i, n)) })
		b.timeRoute(s, "/v1/objects?index={256 neighbours}", func(i int) string {
			indices, first := make([]string, entry.MaxFetchItems), scattered(i, n)
			for j := range indices {
				indices[j] = strconv.Itoa(first + j)
			}
			return "/v1/objects?index=" + strings.Join(indices, ",")
		})
		for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
			b.timeRoute(s, path, nil)
		}
	})
}

func signSweeps(salt string, n int) [][]byte {
	sweeps := make([][]byte, n)
	inParallel(n, func(i int) {
		name := fmt.Sprint(salt, " sweep ", i)
		sweeps[i] = must(wcm.SignSweep(keyFor(name), wcm.Sweep{
			Nonce: samples.Nonce(name), Range: wcm.Range{Length: 1 << 30},
			PageSize: 1 << 12, PagesWritten: 1 << 18, PagesRead: 1 << 18, ReadbackHash: manifest,
		}))
	})
	return sweeps
}
