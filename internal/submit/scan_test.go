package submit

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd/emulator"
)

// scan returns the objects that are left in a file, and how many pieces were damaged.
func scan(s *scanner) (objects [][]byte, damaged int) {
	for it := range new(Submitter).items("file", s) {
		if it.err == nil {
			objects = append(objects, it.object.Canonical)
		} else if !errors.Is(it.err, errTorn) {
			damaged++
		}
	}
	return objects, damaged
}

func canonical(t *testing.T, records [][]byte) (objects [][]byte) {
	for _, object := range testlog.Objects(t, records...) {
		objects = append(objects, object.Canonical)
	}
	return objects
}

func TestAFileThatGrowsByteByByteGivesEachRecordOnce(t *testing.T) {
	records := testlog.Records(t, "é😀", 3)
	records[1] = []byte(strings.NewReplacer(`\u00e9\ud83d\ude00`, "é😀", ",", ",\n  ").Replace(string(records[1])))
	lines := append(bytes.Join(records, []byte("\r\n")), '\n')
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(lines)
	for name, text := range map[string][]byte{
		"lines": lines, "UTF-16": wide, "BOM": slices.Concat([]byte("\ufeff"), lines),
		"array": slices.Concat([]byte("[\n"), bytes.Join(records, []byte(",\n")), []byte("\n]\n")),
	} {
		var got [][]byte
		at := newScanner(strings.NewReader("")).mark()
		for size := 3; size <= len(text); size++ {
			s := newScanner(bytes.NewReader(text[:size]))
			if !s.resume(at) {
				t.Fatalf("%s: the mark does not hold at %d bytes", name, size)
			}
			objects, damaged := scan(s)
			if got, at = append(got, objects...), s.mark(); damaged > 0 {
				t.Fatalf("%s: damage at %d bytes", name, size)
			}
		}
		if !slices.EqualFunc(got, canonical(t, records), bytes.Equal) || at.Items != len(records) {
			t.Errorf("%s: got %q, and counted %d", name, got, at.Items)
		}
	}
}

func TestNoTornRecordHidesAWholeOne(t *testing.T) {
	records := testlog.Records(t, "torn", 4)
	for cut := 1; cut < len(records[0]); cut++ {
		for _, gap := range []string{"", "\n", "\x00\x00"} {
			for _, after := range [][][]byte{records[1:2], records[1:]} {
				s := newScanner(bytes.NewReader(slices.Concat(records[0][:cut], []byte(gap), bytes.Join(after, []byte("\n")))))
				got, _ := scan(s)
				s.salvage = true
				more, _ := scan(s)
				if !slices.EqualFunc(append(got, more...), canonical(t, after), bytes.Equal) {
					t.Fatalf("after %q and %q: %d of %d records", records[0][:cut], gap, len(got)+len(more), len(after))
				}
			}
		}
	}
}

func TestDamageAcrossReadsIsReportedOnce(t *testing.T) {
	random, records := rand.New(rand.NewPCG(1, 2)), testlog.Records(t, "noise", 8)
	var text []byte
	for i, record := range records {
		noise := []string{"no {JSON} here\n", `{"a":`}[i%2]
		text = slices.Concat(text, bytes.Repeat([]byte(noise), 1+random.IntN(window/32)), []byte("!"), record)
	}
	if got, damaged := scan(newScanner(bytes.NewReader(text))); len(got) != len(records) || damaged != len(records) {
		t.Errorf("%d records and %d damaged pieces, want %d of each", len(got), damaged, len(records))
	}
}

func FuzzScanner(f *testing.F) {
	f.Add([]byte(`[{"a":1}, {"kind":"wcm-runtime-record/v1"} {"anchor_id":"`), true)
	f.Fuzz(func(t *testing.T, text []byte, salvage bool) {
		s := newScanner(bytes.NewReader(text))
		s.salvage = salvage
		scan(s)
		if !newScanner(bytes.NewReader(text)).resume(s.mark()) {
			t.Error("the mark does not hold for the same text")
		}
	})
}

func BenchmarkLargeRecord(b *testing.B) {
	device := emulator.New("bench", "gpu-0", time.Now())
	for range 5000 {
		device.Run("job")
	}
	text, s := emulator.File(*device.Record()), Submitter{Key: samples.Key("bench")}
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		for it := range s.items("record", newScanner(bytes.NewReader(text))) {
			if it.err != nil {
				b.Fatal(it.err)
			}
		}
	}
}
