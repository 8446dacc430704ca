package cosign

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/transparency-dev/tessera"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchord/anchord/log/checkpoint"
)

// skewPenalty holds back a cosignature whose time is far from ours, so that
// witnesses with good clocks make the quorum if they can. It is not refused,
// because the wrong clock may be ours.
const skewPenalty = time.Second

// Group is the policy for Tessera's WithWitnesses. It works only with HTTPClient.
func (c *Client) Group() tessera.WitnessGroup { return tessera.NewWitnessGroup(1, adapter{c}) }

// HTTPClient is the client for Tessera's CheckpointPublisher. It reaches only the witnesses of Group.
func (c *Client) HTTPClient() *http.Client { return &http.Client{Transport: adapter{c}} }

type adapter struct{ *Client }

func (a adapter) Endpoints() map[string]note.Verifier {
	endpoints := make(map[string]note.Verifier, len(a.keys))
	for url, k := range a.keys {
		endpoints[url] = k
	}
	return endpoints
}

func (a adapter) Satisfied(signed []byte) bool {
	n, err := checkpoint.ParseUnverified(signed)
	cosigned := map[string]bool{}
	for _, k := range a.keys {
		i := slices.IndexFunc(n.Signatures, k.witness.Key.Matches)
		cosigned[k.witness.Name] = i >= 0 && k.Verify(n.Text, n.Signatures[i].Bytes)
	}
	return err == nil && a.config.Policy.SatisfiedBy(func(w checkpoint.Witness) bool { return cosigned[w.Name] })
}

// RoundTrip never passes on a 409. Tessera 1.0.4 would build each witness's new proof
// on a goroutine of its own, in one map with no lock, which can end the process.
func (a adapter) RoundTrip(request *http.Request) (*http.Response, error) {
	k := a.keys[request.URL.String()]
	if k == nil || request.Body == nil {
		return nil, errors.New("not a request to a witness of the policy")
	}
	defer request.Body.Close()
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	update, err := checkpoint.ParseUpdate(body)
	if err != nil {
		return nil, err
	}
	cosignature, err := a.ask(request.Context(), k, update)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", k.witness.Name, err)
	}
	if cosignature.skew != nil {
		select {
		case <-time.After(skewPenalty):
		case <-request.Context().Done():
		}
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(cosignature.AppendLine(nil)))}, nil
}

// A key is one witness line of the policy, and a note.Verifier for it.
type key struct {
	client  *Client
	peer    *peer
	witness checkpoint.Witness

	status Status
	last   cosignature // Verified on arrival; Tessera then asks about it several times.
}

func (k *key) Name() string    { return k.witness.Key.Name }
func (k *key) KeyHash() uint32 { return k.witness.Key.ID }

func (k *key) Verify(text, signature []byte) bool {
	k.client.mu.Lock()
	last := k.last
	k.client.mu.Unlock()
	if last.text != nil && bytes.Equal(text, last.text) && bytes.Equal(signature, last.Bytes) {
		return true
	}
	c, err := checkpoint.Parse(text)
	_, ok := k.witness.Key.Verify(checkpoint.Note{Checkpoint: c, Text: text}, checkpoint.Signature{Name: k.Name(), KeyID: k.KeyHash(), Bytes: signature})
	return err == nil && ok
}
