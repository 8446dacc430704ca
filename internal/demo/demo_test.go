package demo

import (
	"context"
	"log/slog"
	"net"
	"testing"
)

func TestATakenPortGivesWayToAFreeOne(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var result *Result
	config := Config{Dir: t.TempDir(), Listen: taken.Addr().String(), OrAnyPort: true, Logger: slog.New(slog.DiscardHandler)}
	if err := Run(ctx, config, func(r *Result) { result = r; stop() }); err != nil {
		t.Fatal(err)
	}
	if result.URL == "http://"+config.Listen || result.Cases[0].Report.Verdict().String() != "PASS" {
		t.Errorf("at %s: %s", result.URL, result.Cases[0].Report)
	}
}
