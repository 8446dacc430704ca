package entry_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/wcm"
)

var update = flag.Bool("update", false, "rewrite docs/vectors/leaves.json")

const secret = "text-that-must-stay-private"

type vector struct {
	Name     string        `json:"name"`
	Object   string        `json:"object,omitempty"`
	Leaf     string        `json:"leaf_hex"`
	LeafHash string        `json:"leaf_hash,omitempty"`
	Decoded  *entry.Logged `json:"decoded,omitempty"`
	Refuse   bool          `json:"refuse,omitempty"`
}

func vectors(t testing.TB) (all []vector) {
	loggedAt := samples.Start.Add(1500 * time.Microsecond)
	addLeaf := func(name, object string, leaf entry.Leaf) []byte {
		leaf.LoggedAt = loggedAt
		data := leaf.Marshal()
		hash := tlog.RecordHash(data)
		all = append(all, vector{name, object, hex.EncodeToString(data), hex.EncodeToString(hash[:]), &entry.Logged{Leaf: leaf}, false})
		return data
	}
	add := func(name string) func([]byte, error) []byte {
		return func(saved []byte, err error) []byte {
			object, parseErr := entry.ParseObject(saved)
			if err := errors.Join(err, parseErr); err != nil || object.Verify() != nil {
				t.Fatalf("%s: %v", name, err)
			}
			return addLeaf(name, string(object.Canonical), object.Leaf)
		}
	}
	key := samples.Key("leaf vectors")
	lease := wcm.LeaseWriter{Key: key, WeightsHash: wcm.Digest([32]byte{1}), ManifestHash: "shake256:" + strings.Repeat("ab", 32), LeaseID: secret}
	record := add("first record")(lease.Next(wcm.LeaseStarted, samples.Start, `{"cadence_seconds":60,"note":"`+secret+`"}`))
	add("linked record")(lease.Next(wcm.RevocationDetected, samples.Start.Add(time.Millisecond), `{"reason":"`+secret+`"}`))
	lease = wcm.LeaseWriter{Key: key, WeightsHash: secret, ManifestHash: "sha256:" + strings.Repeat("AB", 32), LeaseID: "é"}
	add("text where digests belong")(lease.Next(wcm.LeaseStarted, samples.Start, ""))
	transcript := wcm.Sweep{Nonce: secret, Range: wcm.Range{Start: 4096, Length: 8192}, PageSize: 4096, PagesWritten: 2, PagesRead: 2, ReadbackHash: wcm.Digest([32]byte{3})}
	sweep := add("clean sweep")(wcm.SignSweep(key, transcript))
	transcript.Aliased, transcript.PagesRead = true, 1
	add("aliased and incomplete sweep")(wcm.SignSweep(key, transcript))
	root, err := vstd.Root{Device: secret, Epoch: 2, Sequence: 6, RollingRoot: vstd.Digest{4}}.Sign(key, secret)
	add("root")(root.Canonical, err)
	seal := addLeaf("seal", "", entry.Leaf{Kind: entry.Seal, MapRoot: entry.Hash{5}, Checkpoint: []byte("a signed checkpoint\n")})

	refuse := func(name string, data []byte, at int, with ...byte) {
		data = append(bytes.Clone(data[:at]), append(with, data[min(at+len(with), len(data)):]...)...)
		all = append(all, vector{Name: name, Leaf: hex.EncodeToString(data), Refuse: true})
	}
	refuse("version 2", record, 0, 2)
	refuse("kind 5", record, 1, 5)
	refuse("negative log time", record, 2, 0x80)
	refuse("event 8", record, 114, 8)
	refuse("a billion nanoseconds", record, 123, 0x3b, 0x9a, 0xca, 0)
	refuse("bytes in an absent digest", record, 136, 1)
	refuse("digest form 4", record, 168, 4)
	refuse("trailing byte", record, len(record), 0)
	refuse("cut short", record[:len(record)-1], 0)
	refuse("unknown sweep flag", sweep, 114, 4)
	refuse("seal with no checkpoint", seal[:42], 0)
	return all
}

func TestPublishedVectors(t *testing.T) {
	all := vectors(t)
	for _, v := range all {
		data, _ := hex.DecodeString(v.Leaf)
		leaf, err := entry.Parse(data)
		if v.Refuse != (err != nil) || !v.Refuse && !bytes.Equal(leaf.Marshal(), data) {
			t.Errorf("%s: %v", v.Name, err)
		}
		if shown, _ := json.Marshal(v.Decoded); bytes.Contains(append(shown, data...), []byte(secret)) {
			t.Errorf("%s publishes a submitter's text", v.Name)
		}
	}
	want, _ := json.MarshalIndent(all, "", " ")
	path := filepath.Join(sharedtest.Root(), "docs", "vectors", "leaves.json")
	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the leaf format differs from %s, which stored logs depend on: %v", path, err)
	}
}

func TestASweepsLeafDoesNotRevealItsLeaseID(t *testing.T) {
	nonce := samples.Nonce("attempt")
	if strings.Contains(entry.SweepStream(nonce).String(), wcm.LeaseID(nonce)) {
		t.Error("the stream id holds the customary lease id")
	}
}

func TestStreamPartsCannotRunTogether(t *testing.T) {
	if entry.LeaseStream("ab", "c") == entry.LeaseStream("a", "bc") || entry.LeaseStream("a", "b") == entry.DeviceStream("a", "b") {
		t.Error("two streams share an id")
	}
}

func TestOnlyLowerCaseHexIsADigest(t *testing.T) {
	for at := range 64 {
		for c := range 256 {
			digits := bytes.Repeat([]byte("0f"), 32)
			digits[at] = byte(c)
			text := "sha256:" + string(digits)
			got, want := entry.DigestOf(text), strings.IndexByte("0123456789abcdef", byte(c)) >= 0
			if (got.Form == entry.SHA256) != want || want && got.String() != text {
				t.Fatalf("%q became %s", text, got)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, v := range vectors(f) {
		data, _ := hex.DecodeString(v.Leaf)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if leaf, err := entry.Parse(data); err == nil && !bytes.Equal(leaf.Marshal(), data) {
			t.Errorf("a second spelling: %x", data)
		}
		if leaves, err := entry.SplitBundle(data); err == nil {
			var bundle []byte
			for _, leaf := range leaves {
				bundle = entry.AppendToBundle(bundle, leaf)
			}
			if !bytes.Equal(bundle, data) {
				t.Errorf("a second spelling of a bundle: %x", data)
			}
		}
	})
}

// Whatever is admitted must give a leaf that every reader accepts, or one
// submitter could stop the index and every auditor.
func FuzzObjects(f *testing.F) {
	for _, v := range vectors(f) {
		f.Add([]byte(v.Object))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for object, err := range entry.Objects(bytes.NewReader(data)) {
			if err != nil {
				return
			}
			object.Leaf.LoggedAt = samples.Start
			leaf, err := entry.Parse(object.Leaf.Marshal())
			again, againErr := entry.ParseObject(object.Canonical)
			_, shownErr := json.Marshal(entry.Logged{Leaf: leaf})
			if err := errors.Join(err, againErr, shownErr); err != nil || !again.Matches(&leaf) {
				t.Errorf("%s: %v", data, err)
			}
		}
	})
}
