package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchord/anchord/vstd/emulator"
)

func init() { register(scenario{"vstd", "`anchor-verify vstd`, as a process", 60, verifyDevices}) }

func verifyDevices(b *bench) {
	events, device := b.size(100_000, 3000), emulator.New("bench", "gpu", time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC))
	keys := b.tempFile("keys.json", emulator.KeyFile(device))
	record := b.cachedFile(fmt.Sprintf("record-%d.json", events), func() []byte {
		for i := range events / 3 {
			device.Run(fmt.Sprint("workload-", i))
		}
		device.Anchor()
		return emulator.File(*device.Record())
	})
	b.eachRound(func() {
		run, name := b.exec(b.verifier(), "vstd", record, "--hmac-keys", keys), "A record of "+number(float64(events))+" events"
		b.record(name, perSecond, float64(events)/run.seconds, atLeast(200_000))
		b.record(name+": peak memory, against the file's size", times, run.memory/float64(must(os.Stat(record)).Size()))
	})

	fleet := emulator.Fleet("bench", b.size(500, 5), time.Now().Add(-time.Minute))
	receipt, keys := b.tempFile("receipt.json", emulator.File(*emulator.Receipt("bench", fleet...))), b.tempFile("keys.json", emulator.KeyFile(fleet...))
	private := filepath.Join(b.tempDir(), "submitter.key")
	public := strings.TrimSpace(string(b.exec(b.anchord(), "keygen", "--out", private).output))
	b.eachRound(func() {
		s, name := b.serve(b.tempDir()), fmt.Sprintf("A receipt of %d devices", len(fleet))
		b.record(name+": `anchord submit --key`", seconds, b.exec(b.anchord(), s.submitFlags(receipt, "--key", private)...).seconds)
		b.catchUp(s)
		b.record(name+": checked against the log, once sealed", seconds,
			b.exec(b.verifier(), s.logFlags("vstd", receipt, "--hmac-keys", keys, "--key", public)...).seconds, under(1))
	})
}
