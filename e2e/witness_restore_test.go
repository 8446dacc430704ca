package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/checkpoint"
)

// settle waits until the log has sealed all that it holds, so that it adds nothing more by itself.
func (s *served) settle() {
	s.t.Helper()
	if status := s.status(fmt.Sprintf("/v1/history?key=stream:%064d", 0)); status != 200 {
		s.t.Fatalf("a lookup got %d", status)
	}
}

func TestWitnessesReleaseARestoredLog(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	dir, vkey := newWitnessedLog(t)
	witnesses, policy := threeWitnesses(t, vkey)
	s := serveWitnessed(t, dir, policy)
	s.anchor(&auditor, 5)
	backup, mirror, restored := filepath.Join(t.TempDir(), "backup"), t.TempDir(), t.TempDir()
	run(t, "anchord", "backup", "--data", dir, backup).expect(0)
	witnesses[2].stop() // It will be behind.
	s.anchor(&auditor, 300)
	s.settle()
	s.verify("audit", "--save", mirror).expect(0)
	s.kill()

	run(t, "anchord", "restore", backup, "--data", restored, "--latest").expect(1, "stays read-only", "ahead of this log")
	witnesses[1].stop()
	run(t, "anchord", "restore", "--data", restored, "--mirror", mirror).expect(1, "caught up", "witnesses do not confirm")
	witnesses[2].resume(t)
	run(t, "anchord", "restore", "--data", restored).expect(0, "seen nothing beyond", "may sign again")
	s = serve(t, putBack(t, dir, restored, "submit.token", "audit.token"), "--witness-interval", "0s")
	if receipts := s.anchor(&auditor, 1); len(must(s.client().Policy.Verify(receipts[0].Checkpoint))(t).Cosignatures) < 2 {
		t.Error("the restored log lost its witnesses")
	}
	s.audit(&auditor)
}

func TestAnIdleLogGainsWitnesses(t *testing.T) {
	t.Parallel()
	dir, vkey := newWitnessedLog(t)
	s := serve(t, dir)
	lease, verify := namedLease(t, "before the witness")
	s.submit(lease).expect(0)
	s.verify(verify...).expect(0, "nothing was witnessed")
	s.stop()
	s = serveWitnessed(t, dir, startWitness(t, "--name", "w", "--log", vkey).lines+"quorum w")
	s.verify(verify...).expect(0, "by a quorum of witnesses")
	s.verify("audit").expect(0)
}

func TestTheFirstCosignedCheckpointIsKept(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	dir, vkey := newWitnessedLog(t)
	s := serveWitnessed(t, dir, startWitness(t, "--name", "w", "--log", vkey).lines+"quorum w")
	receipt := s.anchor(&auditor, 5)[2]
	for range 3 {
		s.settle()
		s.anchor(&auditor, 5)
	}
	s.stop()
	s = serve(t, dir)
	proof := must(checkpoint.ParseProof(fetchURL(t, s.url+"/v1/entries/2/proof?checkpoint=first")))(t)
	if string(proof.Note) != string(receipt.Checkpoint) {
		t.Errorf("got\n%s\nwant\n%s", proof.Note, receipt.Checkpoint)
	}
	noError(t, must(s.client().Policy.Verify(proof.Note))(t).VerifyInclusion(2, tlog.RecordHash(receipt.Leaf), proof.Hashes))
}
