package entry

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/wcm"
)

// What a log takes in one request. Clients split larger files.
const (
	MaxObjectBytes  = 1 << 20
	MaxRequestBytes = 32 << 20
	MaxRequestItems = 16384
)

// MaxFetchItems is the most objects that one request may ask of the archive.
const MaxFetchItems = 256

// FromRecord returns a runtime record's leaf, less the log's time.
func FromRecord(r *wcm.Record) Leaf {
	leaf := Leaf{
		Kind: Record, Signer: r.Key, Stream: LeaseStream(r.WeightsHash, r.LeaseID), Object: r.Hash,
		Position: Position{Sequence: r.Sequence}, Event: r.Event, OccurredAt: r.OccurredAt, Cadence: r.Cadence,
		Weights: DigestOf(r.WeightsHash), Manifest: DigestOf(r.ManifestHash),
	}
	if r.HasPrevious {
		leaf.Previous = DigestOf(r.PreviousHash)
	}
	return leaf
}

// FromSweep returns a sweep's leaf, less the log's time.
func FromSweep(s *wcm.Sweep) Leaf {
	return Leaf{
		Kind: Sweep, Signer: s.Key, Stream: SweepStream(s.Nonce), Object: DomainHash("sweep", s.Canonical),
		Pages: s.PagesRead, Aliased: s.Aliased, Incomplete: s.CheckCoverage() != nil, Readback: DigestOf(s.ReadbackHash),
	}
}

// FromRoot returns a signed root's leaf, less the log's time.
func FromRoot(r *vstd.SignedRoot) Leaf {
	return Leaf{
		Kind: Root, Signer: r.Key, Stream: DeviceStream(r.Namespace, r.Device), Object: DomainHash("root", r.Canonical),
		Position: Position{r.Epoch, r.Sequence}, RollingRoot: r.RollingRoot,
	}
}

// An Object is a well-formed piece of evidence whose signature has not been checked.
type Object struct {
	// Leaf is what the log must say of it, less the log's time.
	Leaf Leaf
	// Canonical is the signed object in its signer's canonical JSON.
	Canonical []byte

	claim edsig.Claim
}

// RootObject returns a signed root as the log takes it.
func RootObject(r *vstd.SignedRoot) Object { return Object{FromRoot(r), r.Canonical, r.Claim()} }

// Verify checks the object's signature under the key that it carries.
func (o *Object) Verify() error { return o.claim.Verify() }

// AppendClaims appends what Verify checks for each object.
func AppendClaims(claims []edsig.Claim, objects []Object) []edsig.Claim {
	claims = slices.Grow(claims, len(objects))
	for i := range objects {
		claims = append(claims, objects[i].claim)
	}
	return claims
}

// VerifyAll is Verify for many objects, and quicker. An error is that of the first bad one.
func VerifyAll(objects []Object) (bad int, err error) {
	for i, err := range edsig.VerifyAll(AppendClaims(nil, objects)) {
		if err != nil {
			return i, err
		}
	}
	return 0, nil
}

// Matches reports whether leaf is this object's, at whatever time it was logged.
func (o *Object) Matches(leaf *Leaf) bool {
	want := o.Leaf
	want.LoggedAt = leaf.LoggedAt
	var wanted, found [MaxEvidenceSize]byte
	return string(want.Append(wanted[:0])) == string(leaf.Append(found[:0]))
}

// ErrNotAnchorable marks JSON that is none of the things that the log takes.
var ErrNotAnchorable = errors.New("not a WCM runtime record, receipt or sweep, nor a signed VSTD-3 root")

// AppendObjects appends the objects that a JSON value is or holds. With an
// error, it has appended those before the one at fault.
func AppendObjects(objects []Object, v canon.Value) ([]Object, error) {
	if vstd.IsSignedRoot(v) {
		root, err := vstd.ParseSignedRoot(v)
		if err != nil {
			return objects, err
		}
		return append(objects, RootObject(root)), nil
	}
	shape, values, err := wcm.Unwrap(v)
	if err != nil {
		return objects, err
	}
	for _, value := range values {
		switch shape {
		case wcm.RecordShape:
			record, err := wcm.ParseRecord(value)
			if err != nil {
				return objects, err
			}
			objects = append(objects, Object{FromRecord(record), record.Canonical, record.Claim()})
		case wcm.SweepShape:
			sweep, err := wcm.ParseSweep(value)
			if err != nil {
				return objects, err
			}
			objects = append(objects, Object{FromSweep(sweep), sweep.Canonical, sweep.Claim()})
		default:
			return objects, ErrNotAnchorable
		}
	}
	return objects, nil
}

// ParseObject reads exactly one object, such as the archive returns.
func ParseObject(data []byte) (*Object, error) {
	raw, err := canon.One(data)
	if err != nil {
		return nil, err
	}
	objects, err := AppendRaw(nil, raw)
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 {
		return nil, fmt.Errorf("%d objects where one belongs", len(objects))
	}
	return &objects[0], nil
}

// An ItemError says which object of a file or request is at fault.
type ItemError struct {
	Item int // Counted from 0, with each record of a receipt as one.
	Err  error
}

func (e *ItemError) Error() string { return fmt.Sprintf("item %d: %v", e.Item, e.Err) }
func (e *ItemError) Unwrap() error { return e.Err }

// Objects yields the objects in UTF-8 text as the SDKs save it: one object, an
// array, JSON Lines or a WCM receipt. It stops after an [ItemError].
func Objects(r io.Reader) iter.Seq2[*Object, error] {
	return func(yield func(*Object, error) bool) {
		count := 0
		for raw, err := range canon.Items(r) {
			var objects []Object
			if err == nil {
				objects, err = AppendRaw(nil, raw)
			}
			for i := range objects {
				if count++; !yield(&objects[i], nil) {
					return
				}
			}
			if err != nil {
				yield(nil, &ItemError{count, err})
				return
			}
		}
	}
}

// AppendRaw is AppendObjects for one item of a file.
func AppendRaw(objects []Object, raw canon.Raw) ([]Object, error) {
	err := raw.Lend(func(v canon.Value) (err error) {
		objects, err = AppendObjects(objects, v)
		return err
	})
	return objects, err
}
