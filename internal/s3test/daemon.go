package s3test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"
)

// A Daemon is one server, which keeps its data and ports when it is killed and started again.
type Daemon struct {
	dir            string
	setUp, command []string
	ready          func(context.Context) error

	process *os.Process
	ended   chan struct{}
}

// Start runs the server and waits until it is ready.
func (d *Daemon) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	if d.setUp != nil {
		if output, err := exec.CommandContext(ctx, d.setUp[0], d.setUp[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", d.setUp[0], err, output)
		}
		d.setUp = nil
	}
	output, err := os.Create(filepath.Join(d.dir, "output"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(d.command[0], d.command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.dir, output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	d.process, d.ended = cmd.Process, ended
	go func() { _ = cmd.Wait(); cancel(); close(ended) }()
	for err = d.ready(ctx); err != nil; err = d.ready(ctx) {
		if ctx.Err() != nil {
			d.Kill()
			text, _ := os.ReadFile(output.Name())
			return fmt.Errorf("%s did not start: %w\n%s", d.command[0], err, text[max(0, len(text)-2000):])
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

// Kill ends the server without warning, if it runs.
func (d *Daemon) Kill() {
	if d.process != nil {
		_ = d.process.Kill() // It may have ended.
		<-d.ended
	}
}

var (
	firstPort  = rand.IntN(10_000)
	portsTaken atomic.Int32
)

// freePort stays below the kernel's own range, so that nothing takes a server's port while it is down.
func freePort() int {
	for {
		port := 20_000 + (firstPort+int(portsTaken.Add(1)))%10_000
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			_ = listener.Close()
			return port
		}
	}
}
