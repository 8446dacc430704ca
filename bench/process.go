package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// patience bounds any one command, start-up or request.
const patience = 10 * time.Minute

// An execution is a command that has ended well.
type execution struct {
	output  []byte
	seconds float64
	memory  float64 // Zero if it ended within the first sampling interval.
}

// exec runs a command, which must exit with status 0: for the verifier, PASS.
func (b *bench) exec(program string, args ...string) execution {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	began := time.Now()
	check(cmd.Start())
	ended, memory := make(chan error, 1), 0.0
	go func() { ended <- cmd.Wait() }()
	for sample := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-sample:
			memory = max(memory, peakMemory(cmd.Process.Pid))
		case err := <-ended:
			if err != nil {
				failf("%s %s: %w\n%.2000s%s", filepath.Base(program), strings.Join(args, " "), err, &stdout, tail(stderr.Bytes()))
			}
			return execution{stdout.Bytes(), time.Since(began).Seconds(), memory}
		}
	}
}

func tail(output []byte) []byte { return output[max(0, len(output)-2000):] }

// A daemon is a server that runs until its scope ends.
type daemon struct {
	address string // HOST:PORT
	pid     int
	stop    func() // Sends SIGTERM and waits.
}

// start runs a server that listens on address, and waits until readyPath answers 200.
func (b *bench) start(address, readyPath, program string, args ...string) daemon {
	output := must(os.Create(filepath.Join(b.tempDir(), "output")))
	defer output.Close()
	ctx, cancel := context.WithCancel(b.ctx)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	b.cleanup(cancel)
	check(cmd.Start())
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	d := daemon{address, cmd.Process.Pid, func() { cancel(); <-ended }}
	b.cleanup(d.stop)
	for deadline := time.After(patience); attempt(func() { b.get(d.url() + readyPath) }) != nil; {
		select {
		case <-time.After(5 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
		}
		failf("%s did not start:\n%s", filepath.Base(program), tail(must(os.ReadFile(output.Name()))))
	}
	return d
}

func (d daemon) url() string { return "http://" + d.address }

// freeAddress returns a loopback address on which nothing listens.
func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

var httpClient = &http.Client{Timeout: patience, Transport: &http.Transport{}}

// get returns the body of a reply, which must be a 200.
func (b *bench) get(url string) []byte {
	reply, err := httpClient.Do(must(http.NewRequestWithContext(b.ctx, http.MethodGet, url, nil)))
	check(err)
	defer reply.Body.Close()
	body := must(io.ReadAll(io.LimitReader(reply.Body, maxReply)))
	if reply.StatusCode != http.StatusOK {
		failf("GET %s: %s: %.500s", url, reply.Status, body)
	}
	return body
}
