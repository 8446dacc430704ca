package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/witness/witnesstest"
)

const omniwitnessSource = "github.com/transparency-dev/witness/cmd/omniwitness@v0.0.0-20261210140624-beb422d5c80e"

func init() {
	register(scenario{"cosigned", "One client, two of three local witnesses, no pause between rounds", 40, cosignedLatency})
	register(scenario{"witness", "One witness, many logs at once", 41, witnessThroughput})
}

// startWitness runs `anchord witness` for the logs listed in a file, and returns its vkey.
func (b *bench) startWitness(logList string) (daemon, string) {
	dir, address := b.tempDir(), freeAddress()
	d := b.start(address, "/healthz", b.anchord(), "witness", "--data", dir, "--listen", address, "--logs", logList)
	return d, strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "witness.vkey")))))
}

func cosignedLatency(b *bench) {
	records := b.shortLeases()[:b.size(2000, 50)]
	b.eachRound(func() {
		dir, policy, pids := b.tempDir(), "", []int(nil)
		b.exec(b.anchord(), "init", "--data", dir)
		for i := range 3 {
			d, vkey := b.startWitness(filepath.Join(dir, "log.vkey"))
			policy += fmt.Sprintf("witness w%d %s %s\n", i, vkey, d.url())
			pids = append(pids, d.pid)
		}
		policy += "group majority 2 w0 w1 w2\nquorum majority\n"
		s := b.serve(dir, "--witnesses", b.tempFile("witnesses", []byte(policy)), "--witness-interval", "0s")
		witnessCPU := func() (spent time.Duration) {
			for _, pid := range pids {
				spent += cpuTime(pid)
			}
			return spent
		}
		before, result := witnessCPU(), oneAtATime(b, s, records)
		proofs := float64(len(result.waits))
		b.record("Median wait for a cosigned proof", seconds, median(result.waits).Seconds(), under(5e-3))
		b.record("99th percentile", seconds, quantile(result.waits, 0.99).Seconds())
		b.record("CPU time a proof: the log", seconds, result.cpuSeconds)
		b.record("CPU time a proof: each witness", seconds, (witnessCPU()-before).Seconds()/3/proofs)
	})
}

// A crowd is logs that each send a witness a run of growing checkpoints, so every request needs a synced write.
type crowd struct {
	logs  []checkpoint.Log
	notes [][]byte // Of each request.
	load
}

func newCrowd(logs, updates, clients int) crowd {
	c := crowd{load: load{clients: clients, inTurn: updates, limit: 3 * time.Second}}
	tree := witnesstest.NewLog("tree") // The logs differ only in origin and key.
	for i := range logs {
		log := witnesstest.NewLog(fmt.Sprintf("example.com/log%d", i))
		c.logs = append(c.logs, log.Trusted()...)
		for old, size := uint64(0), uint64(100_000); len(c.notes) < (i+1)*updates; old, size = size, size+37 {
			signed := log.Sign(string(checkpoint.Checkpoint{Origin: log.Origin, Size: size, Root: tree.Checkpoint(size).Root}.Marshal()))
			body := witnesstest.Request(old, tree.Consistency(old, size), signed)
			c.notes = append(c.notes, signed)
			c.requests = append(c.requests, request("POST", "/add-checkpoint", "", fmt.Sprintf("Content-Length: %d\r\n", len(body)), body))
		}
	}
	return c
}

// rate sends the whole load, checks a sample of the cosignatures, and returns how many came a second.
func (c crowd) rate(b *bench, d daemon, vkey string) float64 {
	o := b.send(d.address, c.load)
	witnesses := must(checkpoint.ParsePolicy([]byte("witness w " + vkey + "\nquorum w")))
	for i, reply := range o.replies {
		policy := must(witnesses.WithLog(c.logs[i/c.inTurn].Key.String(), ""))
		must(policy.VerifyAt(append(bytes.Clone(c.notes[i]), reply...), time.Now()))
	}
	return o.rate()
}

func witnessThroughput(b *bench) {
	c, list := newCrowd(b.size(256, 8), b.size(64, 4), b.size(64, 4)), []byte(nil)
	for _, log := range c.logs {
		list = fmt.Appendln(list, log.Key)
	}
	var ours []float64
	b.eachRound(func() {
		d, vkey := b.startWitness(b.tempFile("logs", list))
		ours = append(ours, c.rate(b, d, vkey))
		b.record("anchord witness: Ed25519 cosignatures", perSecond, ours[len(ours)-1])
		b.record("anchord witness: peak memory", byteCount, peakMemory(d.pid))
	})
	if !b.peers {
		return
	}
	program := b.install("omniwitness", omniwitnessSource)
	var best float64
	for _, connections := range []int{1000, 1} { // Its default, and the setting that spares its writers SQLite's lock.
		var rates []float64
		name := fmt.Sprintf("omniwitness, --db_max_conns=%d: Ed25519 cosignatures", connections)
		err := attempt(func() {
			b.eachRound(func() {
				d, vkey := b.startOmniwitness(program, c.logs, connections)
				rates = append(rates, c.rate(b, d, vkey))
				b.record(name, perSecond, rates[len(rates)-1])
			})
			best = max(best, median(rates))
		})
		if err != nil {
			log.Printf("  %s: a request failed: %.200v", name, err)
		}
	}
	b.record("anchord against omniwitness at its best", times, median(ours)/best, atLeast(2))
}

func (b *bench) startOmniwitness(program string, logs []checkpoint.Log, connections int) (daemon, string) {
	address, metrics := freeAddress(), freeAddress()
	args, vkeys, err := witnesstest.Omniwitness(b.tempDir(), address, logs, false)
	check(err)
	// Only its metrics answer a GET with 200, and they are up just before it is.
	d := b.start(metrics, "/metrics", program, append(args, "--metrics_listen="+metrics, fmt.Sprint("--db_max_conns=", connections))...)
	d.address = address
	time.Sleep(time.Second)
	return d, vkeys[0]
}
