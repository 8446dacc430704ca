package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd"
)

func openTicket(t testing.TB) *Ticket {
	ticket, err := NewGate(nil, Rules{Open: true}).Enter(t.Context(), "", "", 0)
	if err != nil {
		t.Fatal(err)
	}
	return ticket
}

func TestRequestsCheckedTogetherKeepTheirOwnOutcomes(t *testing.T) {
	ticket := openTicket(t)
	ticket.gate.submitting.Store(2)
	var clients sync.WaitGroup
	for n := range 10 * partySize {
		device := fmt.Sprint("gpu-", n)
		root, _ := vstd.Root{Device: device}.Sign(samples.Key("fleet"), "")
		// Each request has up to three good objects, and then a forged one, a broken one or nothing.
		good, endings := n%4, [][]byte{bytes.Replace(root.Canonical, []byte("gpu"), []byte("cpu"), 1), []byte("{"), root.Canonical}
		body := append(bytes.Repeat(root.Canonical, good), endings[n%3]...)
		clients.Go(func() {
			objects, err := ticket.authenticate(t.Context(), body)
			item, refused := errors.AsType[*entry.ItemError](err)
			if n%3 == 2 {
				if err != nil || len(objects) != good+1 || objects[good].Leaf.Stream != entry.DeviceStream("", device) {
					t.Errorf("honest request %d: %d objects, %v", n, len(objects), err)
				}
			} else if !refused || item.Item != good || errors.Is(err, edsig.ErrBadSignature) != (n%3 == 0) {
				t.Errorf("request %d, which is bad at item %d: %v", n, good, err)
			}
		})
	}
	clients.Wait()
}
