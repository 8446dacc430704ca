// Package client talks to an anchord log over HTTP.
//
// [Client.Submit] anchors signed objects and returns receipts that it has
// verified. The readers fetch checkpoints, proofs, histories, archived objects
// and tiles; each says what it has authenticated. Every response is bounded in
// size and time.
package client

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/anchord/anchord/log/checkpoint"
)

const (
	readTimeout    = 30 * time.Second
	submitTimeout  = 2 * time.Minute
	maxProblemSize = 16 << 10
)

// ErrFalseAnswer is wrapped when the log answers with something that contradicts
// its own checkpoint or what was submitted. Any other error is a lack of access.
var ErrFalseAnswer = errors.New("the log's answer is false")

func falseAnswer(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrFalseAnswer, fmt.Errorf(format, args...))
}

// A Client reaches one log. Set its fields before the first call; it is then
// safe for concurrent use.
type Client struct {
	// Token admits submissions, and AuditToken opens the archive.
	Token, AuditToken string
	// Policy is what a receipt's checkpoint must meet. If it is nil, receipts
	// are still proved against their checkpoint, but nobody vouches for that.
	Policy *checkpoint.Policy
	// Patience is how long one request is tried again while the log is unreachable,
	// busy or waiting for witnesses. New sets a minute. Zero tries once.
	Patience time.Duration
	// OnRetry, if set, hears of each failure that will be tried again.
	OnRetry func(cause error, wait time.Duration)
	HTTP    *http.Client

	base, dir string
}

// New returns a client of the log at an http or https URL. The location may
// also be a directory that holds a static mirror, which has only a checkpoint and tiles.
func New(location string) (*Client, error) {
	c := &Client{Patience: time.Minute, HTTP: &http.Client{CheckRedirect: checkRedirect}}
	if u, err := url.Parse(location); err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.RawQuery+u.Fragment == "" {
		// Bundles are mostly hashes: inflating them would cost more than it saves.
		c.HTTP.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, ReadBufferSize: 64 << 10}
		c.base = strings.TrimRight(location, "/")
		return c, nil
	}
	dir := strings.TrimPrefix(location, "file://")
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%.200q is neither a log's URL, such as http://127.0.0.1:8080, nor a mirror's directory", location)
	}
	c.HTTP.Transport, c.base, c.dir, c.Patience = http.NewFileTransport(http.Dir(dir)), "file://", dir, 0
	return c, nil
}

// Directory is the mirror that c reads, or empty if c reads a URL.
func (c *Client) Directory() string { return c.dir }

// checkRedirect lets anonymous reads follow a redirect, say to a CDN. A token
// and a submitter's objects go only where the caller sent them.
func checkRedirect(_ *http.Request, via []*http.Request) error {
	if first := via[0]; first.Method != http.MethodGet || first.Header.Get("Authorization") != "" || len(via) > 5 {
		return http.ErrUseLastResponse
	}
	return nil
}

// A Refusal is an error status from the log, with its RFC 9457 problem document.
type Refusal struct {
	Status int
	Detail string
	// Item is the index of the item at fault among those given to Submit, or -1.
	Item int
}

func (r *Refusal) Error() string {
	text := fmt.Sprintf("the log answered %d %s", r.Status, http.StatusText(r.Status))
	if r.Detail != "" {
		text += ": " + r.Detail
	}
	return text
}

// Temporary reports whether the same request may succeed later.
func (r *Refusal) Temporary() bool {
	return r.Status == http.StatusTooManyRequests || r.Status == http.StatusRequestTimeout ||
		(r.Status >= 500 && r.Status != http.StatusNotImplemented)
}

// HasStatus reports whether err is a Refusal with the given status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

type request struct {
	path, token string
	body        []byte // Makes it a POST.
	limit       int64  // Of the response.
}

// do returns the body of a 200 response, trying again for as long as that may help.
func (c *Client) do(ctx context.Context, r request) ([]byte, error) {
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval, policy.MaxInterval = 100*time.Millisecond, 5*time.Second
	return backoff.Retry(ctx, func() ([]byte, error) { return c.attempt(ctx, r) },
		backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(max(c.Patience, 1)), backoff.WithNotify(c.OnRetry))
}

func (c *Client) attempt(ctx context.Context, r request) ([]byte, error) {
	method, timeout := http.MethodGet, readTimeout
	if r.body != nil {
		method, timeout = http.MethodPost, submitTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, c.base+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	if r.body != nil {
		req.Header.Set("Content-Type", "application/jsonl")
	}
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	response, err := c.HTTP.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok { // Its own text repeats the query, which can be 70 kB long.
		return nil, fmt.Errorf("cannot reach %s: %w", req.URL.Host, failed.Err)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusOK:
		return readBody(response, r.limit)
	case response.StatusCode == http.StatusAccepted && r.body != nil:
		return nil, afterPause(response, ErrUnproved)
	}
	refusal := readRefusal(response)
	if !refusal.Temporary() {
		return nil, backoff.Permanent(refusal)
	}
	return nil, afterPause(response, refusal)
}

func readBody(response *http.Response, limit int64) (_ []byte, err error) {
	var source io.Reader = response.Body
	if response.Header.Get("Content-Encoding") == "gzip" { // tlog-tiles allows it unasked.
		if source, err = gzip.NewReader(io.LimitReader(source, 2*limit+1024)); err != nil {
			return nil, err
		}
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), limit, 16<<20)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(source, limit+1)); err != nil {
		return nil, fmt.Errorf("reading the log's answer: %w", err)
	}
	if int64(body.Len()) > limit {
		return nil, backoff.Permanent(fmt.Errorf("the log's answer is longer than the limit of %d bytes", limit))
	}
	return body.Bytes(), nil
}

func readRefusal(response *http.Response) *Refusal {
	problem := struct {
		Detail string `json:"detail"`
		Item   int    `json:"item"`
	}{Item: -1}
	body, _ := readBody(response, maxProblemSize)
	_ = json.Unmarshal(body, &problem) // A proxy's error page leaves the status to speak.
	if target := response.Header.Get("Location"); target != "" {
		problem.Detail = fmt.Sprintf("it redirects to %.200q; if that is the log, use its URL", target)
	}
	return &Refusal{response.StatusCode, problem.Detail, problem.Item}
}

// paused is a failure with the wait that the log asked for.
type paused struct {
	error
	wait time.Duration
}

func (p paused) Unwrap() []error { return []error{p.error, &backoff.RetryAfterError{Duration: p.wait}} }

func afterPause(response *http.Response, cause error) error {
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil && seconds > 0 {
		return paused{cause, time.Duration(seconds) * time.Second}
	}
	if date, err := http.ParseTime(header); err == nil && time.Until(date) > 0 {
		return paused{cause, time.Until(date)}
	}
	return cause
}
