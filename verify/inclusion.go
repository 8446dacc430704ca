package verify

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
)

// InclusionOptions say what receipts are held against.
type InclusionOptions struct {
	// Policy names the log and its witnesses. Without it the best verdict is UNKNOWN.
	Policy *checkpoint.Policy
	// Namespace is the one under which VSTD-3 roots were submitted.
	Namespace string
	// Now refuses cosignatures from the future. Zero is the present.
	Now time.Time
}

// Inclusion verifies, offline, that every signed object in an evidence file is in
// the log. What each leaf must say is derived from the evidence, so a valid proof
// of another entry proves nothing. The receipts are in any form that
// [client.ReadReceipts] reads, and may cover other evidence too.
func Inclusion(evidence, receipts io.Reader, options InclusionOptions) (*verdict.Report, error) {
	if options.Now.IsZero() {
		options.Now = time.Now()
	}
	in := inclusion{InclusionOptions: options, report: new(verdict.Report), wanted: map[claim][]*sought{}}
	if err := in.read(evidence); isUnreadable(err) {
		return nil, err
	} else if err != nil {
		in.report.Fail("evidence", "%v", err)
		return in.report, nil
	}
	torn, err := client.ReadReceipts(receipts, in.weigh)
	if err != nil {
		return nil, fmt.Errorf("the receipts: %w", err)
	}
	if torn > 0 {
		in.report.Note("receipts", "%d lines were cut short, and passed over", torn)
	}
	in.conclude()
	return in.report, nil
}

// A claim is what two leaves share if they agree.
type claim struct {
	stream   entry.Hash
	position entry.Position
	digest   entry.Hash
}

func claimOf(leaf *entry.Leaf) claim {
	if leaf.Kind == entry.Root {
		return claim{leaf.Stream, leaf.Position, leaf.RollingRoot}
	}
	return claim{digest: leaf.Object}
}

// sought is a presented object, and what the receipts have shown of it.
type sought struct {
	leaf     entry.Leaf
	unsigned bool
	proved   bool
	doubt    error
}

type inclusion struct {
	InclusionOptions
	report *verdict.Report
	items  []*sought
	wanted map[claim][]*sought

	tree    checkpoint.Verified // That of the last receipt, with its error.
	treeErr error

	forgery     error // In a receipt for the evidence.
	stray       error // In any other receipt, which may be a damaged one for the evidence.
	first, last *entry.Logged
	witnessedAt time.Time
}

func (in *inclusion) read(evidence io.Reader) error {
	var batch []entry.Object
	var verifying errgroup.Group
	signed := 0
	// verifyBatch checks one batch while the next is read, and returns the failure of the one before.
	verifyBatch := func() error {
		if err := verifying.Wait(); err != nil {
			return err
		}
		objects := batch
		signed, batch = signed+len(batch), make([]entry.Object, 0, len(batch))
		verifying.Go(func() error {
			bad, err := entry.VerifyAll(objects)
			if err != nil {
				return fmt.Errorf("%s: %w", history.Name(&objects[bad].Leaf), err)
			}
			return nil
		})
		return nil
	}
	for item, err := range anchorables(evidence, in.Namespace) {
		if err == nil && !item.unsigned {
			if batch = append(batch, item.Object); len(batch) == 1024 {
				err = verifyBatch()
			}
		}
		if err != nil {
			return cmp.Or(verifying.Wait(), err)
		}
		wanted, key := &sought{leaf: item.Leaf, unsigned: item.unsigned}, claimOf(&item.Leaf)
		in.items, in.wanted[key] = append(in.items, wanted), append(in.wanted[key], wanted)
	}
	err := cmp.Or(verifyBatch(), verifying.Wait())
	if err == nil && signed > 0 {
		in.report.Pass("evidence", "%d signed, each under the key that it carries", signed)
	}
	return err
}

// weigh credits a receipt to the objects that it is about.
func (in *inclusion) weigh(receipt client.Receipt) {
	leaf, err := entry.Parse(receipt.Leaf)
	items := in.wanted[claimOf(&leaf)]
	if len(items) == 0 && in.stray != nil {
		return
	}
	if err == nil {
		err = in.check(receipt)
	}
	short := errors.Is(err, checkpoint.ErrNoQuorum) || errors.Is(err, entry.ErrNewerFormat)
	if err != nil {
		err = fmt.Errorf("the receipt for entry %d: %w", receipt.Index, err)
	}
	if len(items) == 0 && !short {
		in.stray = err
	}
	for _, item := range items {
		switch {
		case !item.unsigned && item.leaf.Object != leaf.Object: // The same root, from another submitter.
		case short:
			item.doubt = err
		case err != nil:
			in.forgery = err
		case !item.unsigned && !(&entry.Object{Leaf: item.leaf}).Matches(&leaf):
			in.forgery = fmt.Errorf("entry %d names %s but misstates it", receipt.Index, history.Name(&item.leaf))
		case !item.proved:
			item.proved = true
			in.count(&entry.Logged{Index: receipt.Index, Leaf: leaf})
		}
	}
}

// check verifies a receipt's checkpoint and proof. A false proof outranks a missing quorum.
func (in *inclusion) check(receipt client.Receipt) error {
	if !bytes.Equal(receipt.Checkpoint, in.tree.Note) {
		if in.Policy != nil {
			in.tree, in.treeErr = in.Policy.VerifyAt(receipt.Checkpoint, in.Now)
		} else {
			var note checkpoint.Note
			note, in.treeErr = checkpoint.ParseUnverified(receipt.Checkpoint)
			in.tree = checkpoint.Verified{Checkpoint: note.Checkpoint}
		}
		in.tree.Note = receipt.Checkpoint
	}
	if in.treeErr != nil && !errors.Is(in.treeErr, checkpoint.ErrNoQuorum) {
		return in.treeErr
	}
	return cmp.Or(in.tree.VerifyInclusion(receipt.Index, tlog.RecordHash(receipt.Leaf), receipt.Proof), in.treeErr)
}

func (in *inclusion) count(e *entry.Logged) {
	if in.first == nil || e.Index < in.first.Index {
		in.first = e
	}
	if in.last == nil || e.Index > in.last.Index {
		in.last = e
	}
	if in.tree.WitnessedAt.After(in.witnessedAt) {
		in.witnessedAt = in.tree.WitnessedAt
	}
}

func (in *inclusion) conclude() {
	const name = "inclusion"
	report, total := in.report, len(in.items)
	unproved := slices.DeleteFunc(in.items, func(item *sought) bool { return item.proved })
	switch {
	case in.forgery != nil:
		report.Fail(name, "%v", in.forgery)
	case len(unproved) == 0:
		report.Pass(name, "%d of %d have a leaf that says the same, and a proof of it", total, total)
		report.Note("first", "%s", history.Describe(in.first))
		if in.last != in.first {
			report.Note("last", "%s", history.Describe(in.last))
		}
	case unproved[0].doubt != nil:
		report.Unknown(name, "%v", unproved[0].doubt)
	case in.stray != nil:
		report.Fail(name, "no receipt proves %s, and one is false: %v", history.Name(&unproved[0].leaf), in.stray)
	default:
		report.Unknown(name, "no receipt is for %s%s; submitting evidence again gives its receipts", history.Name(&unproved[0].leaf), andMore(len(unproved)-1))
	}
	switch {
	case in.Policy == nil:
		report.Unknown("log", "nothing says whose log this is: give --log-policy")
	case !in.Policy.HasQuorum():
		unwitnessed(report, "the log alone vouches for its tree")
	case len(unproved) == 0:
		report.Pass("witnesses", "a quorum had cosigned it all by %s", history.Stamp(in.witnessedAt))
	}
	report.Claim = "the evidence is in the log"
	report.Caveat("completeness was not checked")
	report.Skip("whether the log holds more, or another history, and whose keys signed it (see lease, sweep and vstd)")
}
