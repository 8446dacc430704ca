package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd"
)

// Any other error would reach the submitter as the server's fault.
func FuzzAuthenticate(f *testing.F) {
	files := samples.CheckedIn()
	root, _ := vstd.Root{Device: "gpu"}.Sign(samples.Key("fleet"), "")
	for _, seed := range [][]byte{files["lease-cut.json"], files["sweep.json"], root.Canonical, []byte(`{"custody_chain":{"records":[]}}`), {0xff, 0xfe, '{'}} {
		f.Add(seed)
	}
	ticket := openTicket(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		body = bytes.Clone(body)
		objects, err := ticket.authenticate(t.Context(), body)
		refusal := fmt.Sprint(err)
		clear(body) // The server reuses it for another submitter's request.
		if fmt.Sprint(err) != refusal {
			t.Errorf("%q keeps part of the body", refusal)
		}
		if _, named := errors.AsType[*entry.ItemError](err); err != nil && !named && !errors.Is(err, ErrTooLarge) {
			t.Errorf("no item is named: %v", err)
		}
		for _, object := range objects {
			if again, err := entry.ParseObject(object.Canonical); err != nil || again.Verify() != nil || !again.Matches(&object.Leaf) {
				t.Errorf("admitted %s: %v", object.Canonical, err)
			}
		}
	})
}
