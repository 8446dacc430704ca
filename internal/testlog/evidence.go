package testlog

import (
	"bytes"
	"testing"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/wcm"
)

// Objects parses evidence, each piece as an SDK saves it.
func Objects(t testing.TB, evidence ...[]byte) (objects []*entry.Object) {
	t.Helper()
	for object, err := range entry.Objects(bytes.NewReader(bytes.Join(evidence, []byte("\n")))) {
		if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return objects
}

// Records signs an open lease of count records, dated now, whose id and key follow from name.
func Records(t testing.TB, name string, count int) [][]byte {
	t.Helper()
	lease := wcm.LeaseWriter{Key: samples.Key(name), LeaseID: name, WeightsHash: wcm.Digest([32]byte{1}), ManifestHash: wcm.Digest([32]byte{2})}
	records, event, now := make([][]byte, count), wcm.LeaseStarted, time.Now()
	for i := range records {
		var err error
		if records[i], err = lease.Next(event, now, ""); err != nil {
			t.Fatal(err)
		}
		event = wcm.RenewalSucceeded
	}
	return records
}
