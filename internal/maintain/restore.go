package maintain

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/cosign"
	"github.com/anchord/anchord/log/sqlite"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// ErrStillReadOnly means that a copy is in place, but nothing shows that it is the latest.
var ErrStillReadOnly = errors.New("the log stays read-only")

// A Restore brings a data directory back into service. Each step can be run again.
type Restore struct {
	Dir server.Directory
	// Backup, if set, supplies the log's file and whichever small files Dir lacks.
	Backup server.Directory
	// Mirror, if set, is a directory or URL of tiles to catch up from.
	Mirror string
	// Witnesses names a policy file to use in place of the directory's own.
	Witnesses string
	// Latest is the operator's word that no copy of the log has signed more.
	Latest bool

	Progress Progress
	// Say reports each step that was taken.
	Say func(format string, args ...any)
}

// Run returns nil once the log may sign again.
func (r *Restore) Run(ctx context.Context) error {
	lock, err := r.Dir.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := r.placeFile(ctx); err != nil {
		return err
	}
	policy, err := r.Dir.Policy(r.Witnesses, "")
	if err != nil {
		return err
	}
	past, err := log.RememberedPast(r.Dir.Path(server.MarkFile), r.Dir.Path(server.IndexFile))
	if err != nil {
		return err
	}
	copied, err := sqlite.Open(ctx, r.Dir.Path(server.LogFile))
	if err != nil {
		return err
	}
	defer copied.Close()
	if r.Mirror != "" {
		if err := r.catchUp(ctx, copied, policy); err != nil {
			return fmt.Errorf("the mirror: %w", err)
		}
	}
	stored, err := past.AddStored(ctx, copied, policy)
	if err != nil {
		return err
	}
	// Not even the operator's word outweighs proof that the log has signed more.
	if err := past.HeldBy(ctx, copied); err != nil {
		return err
	}
	if r.Dir.ReadOnly() == "" && r.Dir.Has(server.MarkFile) {
		r.Say("there is nothing to restore: the log may sign")
		return nil
	}
	if err := r.confirm(ctx, copied, policy, stored); err != nil {
		return err
	}
	return r.release(ctx, copied)
}

// placeFile leaves a log's file in the directory, marked as a copy unless it is the one that was there.
func (r *Restore) placeFile(ctx context.Context) error {
	if reason := r.Dir.ReadOnly(); reason != "" && reason != aCopy {
		return fmt.Errorf("%s cannot be restored: %s", r.Dir, reason)
	}
	switch hasLog := r.Dir.Has(server.LogFile); {
	case r.Backup != "" && (hasLog || r.Dir.Has(server.LogFile+"-wal")):
		return fmt.Errorf("%s still holds %s or its -wal file: move them away first, or leave out the backup to go on with them", r.Dir, server.LogFile)
	case r.Backup != "":
		if err := requireLog(r.Backup); err != nil {
			return err
		}
		if reason := r.Backup.ReadOnly(); reason != "" && reason != aCopy {
			return fmt.Errorf("%s cannot be restored: %s", r.Backup, reason)
		}
		tree, err := copyLog(ctx, r.Backup, r.Dir)
		if err == nil {
			r.Say("copied %d entries from %s", tree.Size, r.Backup)
		}
		return err
	case hasLog && r.Mirror == "":
		return nil
	case r.Mirror == "" || !r.Dir.Has(server.VKeyFile):
		return fmt.Errorf("%s holds no log: give a backup, or put %s and %s there and give --mirror", r.Dir, server.KeyFile, server.VKeyFile)
	}
	if err := markAsCopy(r.Dir, ""); err != nil || r.Dir.Has(server.LogFile) {
		return err
	}
	return sqlite.Create(r.Dir.Path(server.LogFile))
}

// catchUp appends what the mirror has beyond the copy, once it is proved to extend it.
func (r *Restore) catchUp(ctx context.Context, copied *sqlite.Store, policy *checkpoint.Policy) error {
	mirror, err := client.New(r.Mirror)
	if err != nil {
		return err
	}
	signed, err := mirror.Checkpoint(ctx)
	if err != nil {
		return err
	}
	head, err := policy.VerifyLog(signed)
	if err != nil {
		return err
	}
	ours, _ := copied.Tree(ctx) // It is in memory.
	if head.Size < ours.Size {
		r.Say("the mirror, at %d entries, is behind this copy", head.Size)
		return log.Past{"the mirror": {Size: head.Size, Root: head.Root}}.HeldBy(ctx, copied)
	}
	theirs := mirror.Tree(ctx, head.Checkpoint)
	if root, err := tlog.TreeHash(int64(ours.Size), theirs); err != nil {
		return err
	} else if root != ours.Root {
		return fmt.Errorf("its first %d entries are not this copy's, so the log has signed two histories or this copy has grown since it was restored", ours.Size)
	}
	var leaves [][]byte
	advance, next := r.Progress(head.Size-ours.Size), ours.Size
	for bundle, err := range theirs.Bundles(ours.Size) {
		if err != nil {
			return err
		}
		leaves = append(leaves, bundle.Leaves[next-bundle.Start:]...)
		if next = bundle.Start + uint64(len(bundle.Leaves)); len(leaves) >= 64*tiles.Width || next == head.Size {
			if err := copied.Import(leaves); err != nil {
				return err
			}
			advance(len(leaves))
			leaves = nil
		}
	}
	r.Say("caught up from %d to %d entries; the archive lacks the objects of the new ones", ours.Size, head.Size)
	return copied.SaveCheckpoint(signed)
}

// confirm returns nil if the witnesses, or else the operator, vouch that no later copy exists.
func (r *Restore) confirm(ctx context.Context, copied *sqlite.Store, policy *checkpoint.Policy, stored []byte) error {
	doubt := errors.New("it has no witnesses to ask")
	if policy.HasQuorum() {
		witnesses, err := cosign.New(cosign.Config{Policy: policy, Tree: tiles.NewProver(copied.Hashes)})
		if err != nil {
			return err
		}
		defer witnesses.Close()
		tree, _ := copied.Tree(ctx) // It is in memory.
		if err := witnesses.Probe(ctx, checkpoint.Checkpoint{Origin: policy.Logs[0].Origin, Size: tree.Size, Root: tree.Root}, stored); err != nil {
			return fmt.Errorf("%w: %w. Catch up from a later mirror", ErrStillReadOnly, err)
		}
		last, _ := checkpoint.ParseUnverified(stored) // Confirm refuses what this cannot read.
		cosigned, err := witnesses.Confirm(ctx, stored)
		if err == nil {
			r.Say("a quorum of witnesses has seen nothing beyond its checkpoint of size %d", last.Size)
			return copied.SaveCheckpoint(cosigned)
		}
		doubt = fmt.Errorf("its witnesses do not confirm it (%w)", err)
	}
	if !r.Latest {
		return fmt.Errorf("%w: %w. If you know that no other copy has signed more, run 'anchord restore --latest' with no backup; if you are wrong, the log forks", ErrStillReadOnly, doubt)
	}
	r.Say("taking your word that this is the latest copy")
	return nil
}

func (r *Restore) release(ctx context.Context, copied store.Reader) error {
	tree, err := copied.Tree(ctx)
	if err == nil {
		err = log.WriteMark(r.Dir.Path(server.MarkFile), tree)
	}
	if err != nil {
		return err
	}
	for _, file := range []string{server.IndexFile + log.ReadOnlySuffix, server.ReadOnlyFile} {
		if err := os.RemoveAll(r.Dir.Path(file)); err != nil {
			return err
		}
	}
	r.Say("the log may sign again, from %d entries", tree.Size)
	return durable.SyncDir(string(r.Dir))
}
