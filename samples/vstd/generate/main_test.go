package main

import (
	"bytes"
	"os"
	"testing"
)

func TestSamplesAreCurrent(t *testing.T) {
	for name, want := range files() {
		if got, _ := os.ReadFile("../" + name); !bytes.Equal(got, want) {
			t.Errorf("%s is stale: run go generate ./samples/vstd/...", name)
		}
	}
}
