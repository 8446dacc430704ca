package main

import (
	"fmt"
	"strconv"
	"strings"
)

func init() { register(scenario{"lease", "`anchor-verify lease`, as a process", 50, verifyLeases}) }

// leaseFile returns a whole lease of n records under the key named "lease".
func (b *bench) leaseFile(n int) string {
	return b.cachedFile(fmt.Sprintf("lease-%d.jsonl", n), func() []byte { return joinLines(signLease("lease", n)) })
}

func verifyLeases(b *bench) {
	verify := func(n int) execution {
		return b.exec(b.verifier(), "lease", b.leaseFile(n), "--key", publicKeyFor("lease"))
	}
	long := b.size(200_000, 2000)
	b.eachRound(func() {
		b.record("5 records", seconds, b.typicalRun(func() execution { return verify(shortLease) }), under(10e-3))
		run, name := verify(long), number(float64(long))+" records"
		rate := float64(long) / run.seconds
		b.record(name, perSecond, rate)
		b.record(name+": peak memory", byteCount, run.memory)
		b.record("A quarter as many: peak memory", byteCount, verify(long/4).memory)
		if b.peers {
			theirs := opensslRate(b)
			b.record("`openssl speed ed25519`: verifications, on one core", perSecond, theirs)
			b.record(name+" against OpenSSL", times, rate/theirs, atLeast(10))
		}
	})
}

// typicalRun is the median time of a command that is too short to time once.
func (b *bench) typicalRun(run func() execution) float64 {
	took := make([]float64, b.size(15, 1))
	for i := range took {
		took[i] = run().seconds
	}
	return median(took)
}

func opensslRate(b *bench) float64 {
	line := strings.TrimSpace(string(b.exec("openssl", "speed", "-mr", "-seconds", "1", "ed25519").output))
	return must(strconv.ParseFloat(line[strings.LastIndexByte(line, ':')+1:], 64))
}
