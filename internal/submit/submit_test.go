package submit

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/internal/testlog"
)

func TestReceiptsKeepTheFilesOrderAcrossBatches(t *testing.T) {
	l, records := testlog.New(t), testlog.Records(t, "long", batchItems+10)
	file := bytes.Join(records, []byte("\n"))
	s := Submitter{Client: l.Client, Receipts: filepath.Join(t.TempDir(), "missing", "receipts")}
	if tally, err := s.File(t.Context(), "long", bytes.NewReader(file)); err == nil || !strings.Contains(err.Error(), "could not be saved") || tally.Entries != 0 {
		t.Fatalf("with nowhere to save receipts: %v, %v", tally, err)
	}
	s.Receipts = filepath.Join(t.TempDir(), "receipts")
	if tally, err := s.File(t.Context(), "long", bytes.NewReader(file)); err != nil || tally.Entries != len(records) {
		t.Fatalf("%v, %v", tally, err)
	}
	objects := testlog.Objects(t, records...)
	must.Get(client.ReadReceipts(bytes.NewReader(must.Get(os.ReadFile(s.Receipts))), func(r client.Receipt) {
		if _, err := r.Verify(must.Get(l.Client.Policy.Verify(r.Checkpoint)).Checkpoint, objects[0]); err != nil {
			t.Fatalf("entry %d: %v", r.Index, err)
		}
		objects = objects[1:]
	}))
	if len(objects) > 0 {
		t.Errorf("%d records have no receipt", len(objects))
	}
}
