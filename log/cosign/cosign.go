// Package cosign is a log's side of c2sp.org/tlog-witness.
//
// Tessera runs each round. A [Client] gives it the quorum rule and an HTTP
// transport that stands between it and the witnesses:
//
//	options.WithWitnesses(client.Group(), nil).CheckpointPublisher(reader, client.HTTPClient())
//
// A witness has at most one request in flight, which outlives the round, so a
// slow one stays current and holds nothing up.
package cosign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/tiles"
)

// Config says whom to ask and where to report. Policy and Tree are required.
type Config struct {
	// Policy names the witnesses, and this log as its only log: see Policy.WithLog.
	Policy *checkpoint.Policy
	// Tree makes the proofs for a witness that is not where the log last left it.
	Tree    *tiles.Prover
	Logger  *slog.Logger
	Metrics prometheus.Registerer
	// OnConflict is called at most once, from any goroutine. The log must stop signing.
	OnConflict func(*Conflict)
	// TreeSize gives the log's present size. Set it if other processes publish the
	// same log, or a witness that heard from them would seem to be ahead.
	TreeSize func(context.Context) (uint64, error)
	// Timeout bounds one request to one witness. The default is 5 s.
	Timeout time.Duration
}

// A Client talks to the witnesses of one log. It is safe for concurrent use.
type Client struct {
	config  Config
	http    *http.Client
	peers   []*peer
	keys    map[string]*key // By the URL under which Tessera knows each.
	ctx     context.Context
	stop    context.CancelFunc
	flights sync.WaitGroup

	mu       sync.Mutex // Also guards the state of each peer and key.
	largest  uint64     // The largest size that this log is known to have.
	conflict *Conflict
}

// New makes a client. It contacts nobody.
func New(config Config) (*Client, error) {
	policy := config.Policy
	if len(policy.Logs) != 1 {
		return nil, errors.New("the policy must name this log and no other")
	}
	if !policy.SatisfiedBy(func(w checkpoint.Witness) bool { return w.URL != "" }) {
		return nil, errors.New("the witnesses that have a URL cannot make a quorum; write each as `witness NAME VKEY URL`")
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Timeout = cmp.Or(config.Timeout, 5*time.Second)
	c := &Client{config: config, keys: map[string]*key{}, http: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxReply},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, witness := range policy.Witnesses {
		if witness.URL == "" || !policy.HasQuorum() {
			config.Logger.Warn("this witness is never asked: it has no URL, or the quorum is none", "witness", witness.Name)
		} else if err := c.add(witness); err != nil {
			return nil, err
		}
	}
	if err := c.checkRoom(); err != nil {
		return nil, err
	}
	if config.Metrics != nil {
		if err := config.Metrics.Register(collector{c}); err != nil {
			return nil, err
		}
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c, nil
}

func (c *Client) add(witness checkpoint.Witness) error {
	if !strings.HasPrefix(witness.URL, "http://") && !strings.HasPrefix(witness.URL, "https://") {
		return fmt.Errorf("the URL of witness %q must start with http:// or https://", witness.Name)
	}
	url := strings.TrimRight(witness.URL, "/")
	i := slices.IndexFunc(c.peers, func(p *peer) bool { return p.url == url })
	if i < 0 {
		i, c.peers = len(c.peers), append(c.peers, &peer{url: url})
	}
	k := &key{client: c, peer: c.peers[i], status: Status{Witness: witness}, witness: witness}
	k.peer.keys = append(k.peer.keys, k)
	// Tessera keeps one key for each URL, so each key gets a URL of its own. It is never dialled.
	c.keys[fmt.Sprintf("witness:%d", len(c.keys))] = k
	return nil
}

// checkRoom refuses witnesses that could, by all answering, make a checkpoint that cannot be sealed or read.
func (c *Client) checkRoom() error {
	const cure = "leave the URL off some, so that they are not asked"
	log := c.config.Policy.Logs[0]
	longest := checkpoint.Note{
		Text:       checkpoint.Checkpoint{Origin: log.Origin, Size: checkpoint.MaxSize}.Marshal(),
		Signatures: []checkpoint.Signature{log.Key.Blank()},
	}
	for _, k := range c.keys {
		longest.Signatures = append(longest.Signatures, k.witness.Key.Blank())
	}
	if len(longest.Signatures) > checkpoint.MaxSignatures {
		return fmt.Errorf("the policy has %d witness keys to ask, and a checkpoint has room for %d; %s", len(c.keys), checkpoint.MaxSignatures-1, cure)
	}
	if size := len(longest.Marshal()); size > entry.MaxCheckpointSize {
		return fmt.Errorf("cosigned by the policy's %d witness keys a checkpoint would have %d bytes, and a seal has room for %d; %s",
			len(c.keys), size, entry.MaxCheckpointSize, cure)
	}
	return nil
}

// Close ends the requests in flight and waits for them.
func (c *Client) Close() {
	c.mu.Lock() // No flight starts after this.
	c.stop()
	c.mu.Unlock()
	c.flights.Wait()
	c.http.CloseIdleConnections()
}
