package verify

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
)

const (
	bundlePrefix  = "anchord-bundle/"
	bundleKind    = bundlePrefix + "v1"
	maxBundleSize = 2 * MaxCaseSize
)

// A bundle is this object, then any number of the log's histories. It has no
// place for a key, a policy, a nonce or a time: those are the reader's to give.
type bundleHead struct {
	Kind  string       `json:"kind"`
	Files []bundleFile `json:"files"`
}

type bundleFile struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// bundleKindOf returns the kind of a bundle of any version, or nothing.
func bundleKindOf(data []byte) string {
	var head struct {
		Kind string `json:"kind"`
	}
	text, _ := textfile.Decode(data)
	if bytes.Contains(text, []byte(`"`+bundlePrefix)) {
		// A bundle that is cut short still says what it is, and is then refused as one.
		_ = json.UnmarshalDecode(jsontext.NewDecoder(bytes.NewBuffer(text)), &head)
	}
	return head.Kind
}

func isBundle(data []byte) bool { return strings.HasPrefix(bundleKindOf(data), bundlePrefix) }

// ParseBundle reads what [Case.WriteBundle] wrote, and verifies nothing.
func ParseBundle(data []byte) (*Case, error) {
	if kind := bundleKindOf(data); kind != bundleKind {
		return nil, fmt.Errorf("the bundle's kind is %.40q, and this version reads only %s: it may need a newer anchor-verify", kind, bundleKind)
	}
	text, _ := textfile.Decode(data) // Its kind was just read.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	var head bundleHead
	err := json.UnmarshalDecode(decoder, &head, json.RejectUnknownMembers(true))
	c := new(Case)
	if rest := bytes.TrimSpace(text[decoder.InputOffset():]); err == nil && len(rest) > 0 {
		c.Histories, err = ParseHistories(rest)
	}
	if err != nil {
		return nil, fmt.Errorf("the bundle is damaged: %w", err)
	}
	if len(head.Files) > MaxCaseFiles {
		return nil, fmt.Errorf("the bundle has more than the limit of %d files", MaxCaseFiles)
	}
	for _, file := range head.Files {
		c.Files = append(c.Files, File(file))
	}
	return c, nil
}

// WriteBundle writes the case as one file. Of each file's path it keeps only the last element.
func (c *Case) WriteBundle(w io.Writer) error {
	head := bundleHead{Kind: bundleKind}
	for _, file := range c.Files {
		head.Files = append(head.Files, bundleFile{strings.ToValidUTF8(filepath.Base(file.Name), "?"), file.Data})
	}
	if err := json.MarshalEncode(jsontext.NewEncoder(w), head); err != nil {
		return err
	}
	return WriteHistories(w, c.Histories)
}

// SaveBundle writes the bundle durably, for its owner alone, since it holds raw
// quotes and nonces. It replaces no file but another bundle.
func (c *Case) SaveBundle(path string) error {
	if old, err := textfile.ReadRaw(path, maxBundleSize); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(old) > 0 && !isBundle(old) {
		return fmt.Errorf("%s exists and is not a bundle, so it was left as it is", path)
	}
	return durable.Write(path, 0o600, c.WriteBundle)
}

// provedTime is the time as of which the case's histories are complete: by a quorum's
// word or, if the policy asks for none, by the log's. It is zero if there is none.
// The latest counts, so that adding an old history cannot turn the clock back.
func (c *Case) provedTime(policy *checkpoint.Policy) (latest time.Time) {
	for _, saved := range c.Histories {
		proved, err := saved.Verify(policy, time.Now())
		if err != nil {
			continue // The check that uses it says why.
		}
		at := proved.AsOf
		if at.IsZero() && proved.Seal != nil {
			at = proved.Seal.LoggedAt
		}
		if at.After(latest) {
			latest = at
		}
	}
	return latest
}
