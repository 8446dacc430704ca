package verify

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/wcm"
)

// A Subject says what to look up in the log. Its members add up.
type Subject struct {
	// Evidence is anything that can be anchored. Its streams are looked up.
	Evidence io.Reader
	// Weights names all leases of a model or, with LeaseID or Nonce, one of them.
	Weights, LeaseID string
	// Nonce names the sweeps that answer it.
	Nonce string
	// Device names a VSTD-3 device. Namespace also applies to Evidence.
	Device, Namespace string
	Streams           []entry.Hash
	// Signers name every stream that they have signed in.
	Signers Keys
}

// resolve returns the subject's keys, and the names of the devices among its streams.
func (s Subject) resolve() (keys []history.Key, devices map[entry.Hash]string, err error) {
	streams, devices := slices.Clone(s.Streams), map[entry.Hash]string{}
	if s.Evidence != nil {
		for item, err := range anchorables(s.Evidence, s.Namespace) {
			if err != nil {
				return nil, nil, fmt.Errorf("the evidence: %w", err)
			}
			if _, seen := devices[item.Leaf.Stream]; !seen {
				streams, devices[item.Leaf.Stream] = append(streams, item.Leaf.Stream), item.device
			}
		}
	}
	if s.Device != "" {
		id := entry.DeviceStream(s.Namespace, s.Device)
		streams, devices[id] = append(streams, id), s.Device
	}
	for _, nonce := range spellings(s.Nonce, "") {
		streams = append(streams, entry.SweepStream(nonce))
	}
	for _, weights := range spellings(s.Weights, "sha256:") {
		for _, nonce := range spellings(s.Nonce, "") {
			streams = append(streams, entry.LeaseStream(weights, wcm.LeaseID(nonce)))
		}
		if s.LeaseID != "" {
			streams = append(streams, entry.LeaseStream(weights, s.LeaseID))
		} else if s.Nonce == "" {
			keys = append(keys, history.ModelKey(entry.DigestOf(weights)))
		}
	}
	for _, stream := range streams {
		keys = append(keys, history.StreamKey(stream))
	}
	for _, signer := range s.Signers {
		keys = append(keys, history.SignerKey(signer))
	}
	if s.LeaseID != "" && s.Weights == "" {
		err = errors.New("a lease id names a lease only together with its weights (--weights)")
	} else if len(keys) == 0 {
		err = errors.New("nothing to look up: give an evidence file, --weights, --nonce, --device, --stream or --signer")
	}
	return keys, devices, err
}

// spellings returns the texts that a signer may have used for typed hex: the
// customary one, in lower case and behind the prefix, and the typed one.
func spellings(typed, prefix string) []string {
	customary := lowerHex(typed)
	if new(entry.Hash).UnmarshalText([]byte(typed)) == nil {
		customary = prefix + customary
	}
	return slices.DeleteFunc(slices.Compact([]string{customary, typed}), func(text string) bool { return text == "" })
}

// An anchorable is one thing in an evidence file that the log would hold an entry for.
type anchorable struct {
	entry.Object
	device string
	// unsigned marks a root of a VSTD-3 receipt, record or anchor file. Only its
	// submitter signs it, so Object is no more than part of a leaf.
	unsigned bool
}

// anchorables yields what a saved evidence file holds, each valid until the next, and stops after an error.
func anchorables(r io.Reader, namespace string) iter.Seq2[*anchorable, error] {
	return func(yield func(*anchorable, error) bool) {
		var items []anchorable
		count := 0
		for raw, err := range canon.Items(readErrors{textfile.NewReader(r)}) {
			if err == nil {
				err = raw.Lend(func(value canon.Value) (err error) {
					items, err = appendAnchorables(items[:0], raw, value, namespace)
					return err
				})
			}
			if err != nil {
				yield(nil, &entry.ItemError{Item: count, Err: err})
				return
			}
			for i := range items {
				if count++; !yield(&items[i], nil) {
					return
				}
			}
		}
		if count == 0 {
			yield(nil, errors.New("it holds nothing that can be anchored"))
		}
	}
}

// readErrors tells a file that cannot be read from one whose content is wrong.
type readErrors struct{ io.Reader }

func (r readErrors) Read(p []byte) (int, error) { return (&meter{Reader: r.Reader}).Read(p) }

func appendAnchorables(items []anchorable, raw canon.Raw, value canon.Value, namespace string) ([]anchorable, error) {
	if vstd.Recognize(value) == vstd.NotVSTD {
		objects, err := entry.AppendObjects(make([]entry.Object, 0, 1), value)
		for _, object := range objects {
			items = append(items, anchorable{Object: object, device: value.Get("device_identity_id").Text})
		}
		return items, err
	}
	evidence, err := vstd.Parse([]byte(raw))
	if err != nil {
		return nil, err
	}
	roots, err := evidence.Roots()
	for _, root := range roots {
		leaf := entry.Leaf{Kind: entry.Root, Stream: entry.DeviceStream(namespace, root.Device),
			Position: entry.Position{Epoch: root.Epoch, Sequence: root.Sequence}, RollingRoot: entry.Hash(root.RollingRoot)}
		items = append(items, anchorable{entry.Object{Leaf: leaf}, root.Device, true})
	}
	return items, err
}
