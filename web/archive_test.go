package web_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/wcm"
)

func TestObjectsComeInTheOrderAskedAndInBoundedAnswers(t *testing.T) {
	l, records := quiet(t), testlog.Records(t, "small", 300)
	lease := wcm.LeaseWriter{Key: samples.Key("large")}
	for range 12 {
		record, err := lease.Next(wcm.RenewalSucceeded, time.Now(), fmt.Sprintf(`{"note":"%s\n"}`, strings.Repeat("x", 900_000)))
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	var indices []uint64
	for _, receipt := range l.Submit(t, records...) {
		indices = append(indices, receipt.Index)
	}
	want := testlog.Objects(t, records...)
	slices.Reverse(indices)
	slices.Reverse(want)
	var sizes []int
	for len(indices) > 0 {
		objects, err := l.Client.Objects(t.Context(), indices)
		if err != nil {
			t.Fatal(err)
		}
		for i, object := range objects {
			if !bytes.Equal(object, want[i].Canonical) {
				t.Fatalf("entry %d gave %.200s", indices[i], object)
			}
		}
		indices, want, sizes = indices[len(objects):], want[len(objects):], append(sizes, len(objects))
	}
	if !slices.Equal(sizes, []int{2, 2, 2, 2, 2, 2, 256, 44}) {
		t.Errorf("the answers held %v objects", sizes)
	}
	for _, query := range []string{"", "index=0&index=1", "index=0" + strings.Repeat(",0", entry.MaxFetchItems)} {
		call(t, http.MethodGet, l.URL+"/v1/objects?"+query, l.Client.AuditToken, nil).expect(t, 400, "one list of up to 256")
	}
}
