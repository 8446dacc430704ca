package log

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/store"
)

// The guard stands in front of the signer. It lets through only a tree that
// extends every tree signed before, and moves the mark first.
type guard struct {
	note.Signer
	log  *Log
	mark *os.File

	mu     sync.Mutex
	signed store.Tree
	dirty  bool
}

func openGuard(l *Log) (*guard, error) {
	signed, err := ReadMark(l.config.MarkPath)
	if err != nil {
		return nil, fmt.Errorf("%w. Without its mark the log cannot tell that it is the latest copy: see 'anchord restore --help'", err)
	}
	mark, err := os.OpenFile(l.config.MarkPath, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	return &guard{Signer: l.config.Signer, log: l, mark: mark, signed: signed}, nil
}

// Sign implements note.Signer.
func (g *guard) Sign(message []byte) ([]byte, error) {
	c, err := checkpoint.Parse(message)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.advance(store.Tree{Size: c.Size, Root: c.Root}); err != nil {
		return nil, err
	}
	return g.Signer.Sign(message)
}

// observe takes in a published checkpoint, which another front end may have signed.
func (g *guard) observe(c checkpoint.Checkpoint) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	tree := store.Tree{Size: c.Size, Root: c.Root}
	if tree.Size < g.signed.Size {
		return g.hold(g.signed, tree)
	}
	return g.advance(tree)
}

func (g *guard) advance(tree store.Tree) error {
	if err := g.log.Halted(); err != nil || tree == g.signed {
		return err
	}
	if err := g.hold(tree, g.signed); err != nil {
		return err
	}
	if _, err := g.mark.WriteAt(marshalMark(tree), 0); err != nil {
		g.log.halt(err)
		return err
	}
	g.signed, g.dirty = tree, true
	return nil
}

// hold halts the log if tree does not extend past. Failing to read only refuses this once.
func (g *guard) hold(tree, past store.Tree) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	err := extends(ctx, g.log.prover, tree, past, "a checkpoint that it signed")
	if errors.Is(err, ErrWouldFork) {
		g.log.halt(err)
	}
	return err
}

// syncMark makes the mark durable once a second. No signature waits for that,
// since its tree is durable already: the mark only has to outlive a later restore.
func (g *guard) syncMark(ctx context.Context) {
	for tick := time.Tick(time.Second); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		g.mu.Lock()
		dirty := g.dirty
		g.dirty = false
		g.mu.Unlock()
		if dirty {
			if err := g.mark.Sync(); err != nil {
				g.log.halt(err)
			}
		}
	}
}

func (g *guard) close() error {
	if g == nil {
		return nil
	}
	return errors.Join(g.mark.Sync(), g.mark.Close())
}
