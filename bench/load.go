package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	maxReply     = 256 << 20
	replyTimeout = time.Minute
	keptReplies  = 32
)

// A load is a list of requests and the way to send them. The generator shares
// its cores with the server, so it only writes prepared bytes on open
// connections and skips to the end of each reply.
type load struct {
	requests [][]byte      // From post or get.
	clients  int           // Each has one connection, and one request under way.
	inTurn   int           // How many consecutive requests one client sends, as a runtime sends its lease. Zero means 1.
	interval time.Duration // If set, request i is due after i intervals, and its wait counts from then.
	limit    time.Duration // No client starts a turn after this long.
}

// An outcome is what a load measured. Every request was answered with 200 or 201.
type outcome struct {
	waits   []time.Duration // One for each request sent; they are the first of the load.
	elapsed time.Duration   // From the first request to the last reply.
	ownCPU  float64         // The generator's share of the machine.
	replies map[int][]byte  // The bodies of a sample, by request.
}

// rate is in requests a second. It counts the whole run: a window that began later
// would get free the work already done on the requests then under way.
func (o outcome) rate() float64 { return float64(len(o.waits)) / o.elapsed.Seconds() }

func post(path, token string, body []byte) []byte {
	return request("POST", path, token, fmt.Sprintf("Content-Type: application/json\r\nContent-Length: %d\r\n", len(body)), body)
}

func get(path, token string) []byte { return request("GET", path, token, "", nil) }

func request(method, path, token, headers string, body []byte) []byte {
	if token != "" {
		headers += "Authorization: Bearer " + token + "\r\n"
	}
	return slices.Concat([]byte(method+" "+path+" HTTP/1.1\r\nHost: localhost\r\n"+headers+"\r\n"), body)
}

// send runs a load against the server at address.
func (b *bench) send(address string, l load) outcome {
	runtime.GC()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // Idle threads would spin on the server's time.
	group, ctx := errgroup.WithContext(b.ctx)
	connections := make([]*connection, l.clients)
	for i := range connections {
		conn := must(net.Dial("tcp", address))
		defer conn.Close()
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		check(conn.SetDeadline(time.Now().Add(l.limit + replyTimeout)))
		connections[i] = &connection{conn, bufio.NewReaderSize(conn, max(8<<10, (2<<20)/l.clients))}
	}
	var (
		next    atomic.Int64
		turn    = max(l.inTurn, 1)
		stride  = len(l.requests)/keptReplies | 1
		waits   = make([]time.Duration, len(l.requests))
		replies = make([]bytes.Buffer, len(l.requests)/stride+1)
	)
	cpuBefore, began := cpuTime(os.Getpid()), time.Now()
	exchange := func(c *connection, i int) error {
		start, keep := time.Since(began), io.Discard
		if l.interval > 0 {
			due := time.Duration(i) * l.interval
			time.Sleep(due - start)
			start = due
		}
		if i%stride == 0 {
			keep = &replies[i/stride]
		}
		err := c.exchange(l.requests[i], keep)
		waits[i] = time.Since(began) - start
		return err
	}
	for _, c := range connections {
		group.Go(func() error {
			for time.Since(began) < l.limit && int(next.Load()) < len(l.requests) {
				end := int(next.Add(int64(turn)))
				for i := end - turn; i < min(end, len(l.requests)); i++ {
					if err := exchange(c, i); err != nil {
						return fmt.Errorf("request %d: %w", i, err)
					}
				}
			}
			return nil
		})
	}
	check(group.Wait())
	sent := min(int(next.Load()), len(l.requests))
	o := outcome{
		waits:   waits[:sent],
		elapsed: time.Since(began),
		ownCPU:  (cpuTime(os.Getpid()) - cpuBefore).Seconds() / time.Since(began).Seconds() / float64(runtime.NumCPU()),
		replies: map[int][]byte{},
	}
	for i := 0; i < sent; i += stride {
		o.replies[i] = replies[i/stride].Bytes()
	}
	return o
}

type connection struct {
	net.Conn
	reader *bufio.Reader
}

// exchange sends a request and copies the body of its reply to keep. It takes only
// the HTTP that Go's server speaks, for a small part of what net/http would cost.
func (c *connection) exchange(request []byte, keep io.Writer) error {
	if _, err := c.Write(request); err != nil {
		return err
	}
	line, err := c.reader.ReadSlice('\n')
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(line, []byte("HTTP/1.1 200")) && !bytes.HasPrefix(line, []byte("HTTP/1.1 201")) {
		rest, _ := c.reader.Peek(c.reader.Buffered())
		return fmt.Errorf("%s%.1000s", line, rest)
	}
	length := -1
	for len(line) > len("\r\n") {
		if line, err = c.reader.ReadSlice('\n'); err != nil {
			return err
		}
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			if length, err = strconv.Atoi(string(bytes.TrimSpace(value))); err != nil {
				return err
			}
		}
	}
	switch {
	case length < 0:
		if _, err = io.Copy(keep, io.LimitReader(httputil.NewChunkedReader(c.reader), maxReply)); err == nil {
			_, err = c.reader.Discard(len("\r\n"))
		}
	case keep == io.Discard:
		_, err = c.reader.Discard(length)
	default:
		_, err = io.CopyN(keep, c.reader, int64(min(length, maxReply)))
	}
	return err
}
