package e2e

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"

	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/witness/witnesstest"
)

// unusedAddress is for a program that cannot say which port it chose, or must come back to it.
func unusedAddress(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().String()
}

// cosignedByBoth has a witness's Ed25519 and ML-DSA keys cosign a growing log, across a
// restart of the log, and then shows the witness an old copy of it.
func cosignedByBoth(t *testing.T, dir, address string, vkeys []string) {
	policy := fmt.Sprintf("witness one %s http://%s\nwitness two %s http://%[2]s/\ngroup both all one two\nquorum both", vkeys[0], address, vkeys[1])
	old := filepath.Join(t.TempDir(), "old")
	for _, name := range []string{"first", "second"} {
		log := serveWitnessed(t, dir, policy)
		lease, verify := namedLease(t, name)
		log.submit(lease).expect(0)
		log.verify(verify...).expect(0)
		c := log.client()
		if got := must(c.Policy.VerifyAt(must(c.Checkpoint(t.Context()))(t), time.Now()))(t); len(got.Cosignatures) != 2 || got.Size < 3 {
			t.Fatalf("the log serves %s", got.Note)
		}
		if log.stop(); name == "first" {
			noError(t, os.CopyFS(old, os.DirFS(dir)))
		}
	}
	run(t, "anchord", "serve", "--data", old, "--listen", "127.0.0.1:0").expect(1, `ahead of this log`, `could fork`)
}

func TestOmniwitnessCosignsOurLog(t *testing.T) {
	t.Parallel()
	omniwitness, address := sharedtest.Program(t, "omniwitness"), unusedAddress(t)
	dir, vkey := newWitnessedLog(t)
	key := must(checkpoint.ParseLogKey(vkey))(t)
	args, vkeys, err := witnesstest.Omniwitness(t.TempDir(), address, []checkpoint.Log{{Origin: key.Name, Key: key}}, true)
	start(t, omniwitness, must(args, err)(t)...).await(`HTTP server goroutine started`)
	cosignedByBoth(t, dir, address, vkeys)
}

func TestLitewitnessCosignsOurLog(t *testing.T) {
	t.Parallel()
	litewitness, control, agent := sharedtest.Program(t, "litewitness"), sharedtest.Program(t, "witnessctl"), sharedtest.Program(t, "liteagent")
	dir, vkey := newWitnessedLog(t)
	state := must(os.MkdirTemp("", "lw"))(t) // A socket's path must be short.
	t.Cleanup(func() { os.RemoveAll(state) })
	db, socket, address := filepath.Join(state, "db"), filepath.Join(state, "agent"), unusedAddress(t)
	origin, _, _ := strings.Cut(vkey, "+")
	run(t, control, "add-log", "-db", db, "-origin", origin).expect(0)
	run(t, control, "add-key", "-db", db, "-origin", origin, "-key", vkey).expect(0)

	agentArgs := []string{"-listen", socket}
	// What precedes the seed in PKCS #8, for Ed25519 and for ML-DSA-44.
	for _, prefix := range []string{"302e020100300506032b657004220420", "3034020100300b060960864801650304031104228020"} {
		der := append(must(hex.DecodeString(prefix))(t), make([]byte, 32)...)
		rand.Read(der[len(der)-32:])
		agentArgs = append(agentArgs, "-key-file", saved(t, "key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	}
	keys := start(t, agent, agentArgs...)
	keys.await(`listening`)
	w := start(t, litewitness, "-db", db, "-name", "litewitness.example", "-ssh-agent", socket, "-listen", address,
		"-key", keys.await(`ssh-ed25519 fingerprint=(\S+)`), "-key", keys.await(`ssh-mldsa-44 fingerprint=(\S+)`))
	cosignedByBoth(t, dir, address, strings.Fields(w.await(`vkeys="(.*)"`)))
}

func TestOurWitnessCosignsATesseraLog(t *testing.T) {
	t.Parallel()
	for _, algorithm := range []string{"ed25519", "ml-dsa-44"} {
		t.Run(algorithm, func(t *testing.T) {
			log := witnesstest.NewLog("example.com/tessera") // Only for its key.
			w := startWitness(t, "--name", "w", "--algorithm", algorithm, "--log", log.VKey)
			policy := []byte(w.lines + "quorum w\n")
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			options := tessera.NewAppendOptions().WithCheckpointSigner(log.Signer).WithCheckpointInterval(100*time.Millisecond).
				WithBatching(256, time.Millisecond).WithWitnesses(must(tessera.NewWitnessGroupFromPolicy(policy))(t), nil)
			appender, shutdown, reader, err := tessera.NewAppender(ctx, must(posix.New(ctx, posix.Config{Path: t.TempDir()}))(t), options)
			awaiter := tessera.NewPublicationAwaiter(ctx, must(reader, err)(t).ReadCheckpoint, 10*time.Millisecond)
			verifier := must(must(checkpoint.ParsePolicy(policy))(t).WithLog(log.VKey, ""))(t)
			for _, count := range []int{1, 2, 300} {
				var last tessera.IndexFuture
				for range count {
					last = appender.Add(ctx, tessera.NewEntry([]byte(rand.Text())))
				}
				index, signed, err := awaiter.Await(ctx, last)
				if got := must(verifier.VerifyAt(must(signed, err)(t), time.Now()))(t); got.Size <= index.Index {
					t.Fatalf("entry %d is not under %s", index.Index, signed)
				}
			}
			if err := shutdown(ctx); err != nil {
				t.Fatal(err)
			}
		})
	}
}
