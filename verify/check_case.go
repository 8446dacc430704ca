package verify

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/wcm"
)

// The limits on what [ReadCase] reads.
const (
	MaxCaseFiles = 20_000
	MaxCaseSize  = 512 << 20
)

// A File is some evidence, and what to call it in a report.
type File = snp.File

// A Case is all the evidence about one attempt. Nothing in it is trusted.
type Case struct {
	Files []File
	// Histories are answers of the log that came with the evidence, in a bundle.
	Histories []*history.History
}

// ReadCase reads files and folders, or else one bundle. In a folder it passes
// over hidden files and bundles.
func ReadCase(paths ...string) (*Case, error) {
	c, room := new(Case), MaxCaseSize
	for _, root := range paths {
		files, err := filesUnder(root)
		if err != nil {
			return nil, err
		}
		for _, path := range files {
			data, err := textfile.ReadRaw(path, maxBundleSize)
			if err != nil {
				return nil, err
			}
			switch {
			case !isBundle(data):
				c.Files, room = append(c.Files, File{Name: path, Data: data}), room-len(data)
			case path != root:
			case len(paths) > 1:
				return nil, fmt.Errorf("%s is a bundle, which is checked by itself", path)
			default:
				return ParseBundle(data)
			}
			if room < 0 || len(c.Files) > MaxCaseFiles {
				return nil, fmt.Errorf("a case may have at most %d files and %d MiB, and %s is past that", MaxCaseFiles, MaxCaseSize>>20, path)
			}
		}
	}
	return c, nil
}

func filesUnder(root string) (files []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, err
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, found fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if hidden := strings.HasPrefix(found.Name(), "."); hidden && found.IsDir() {
			return fs.SkipDir
		} else if hidden {
			return nil
		}
		path := filepath.Join(root, name)
		info, err := os.Stat(path) // Follows a link.
		if err == nil && info.Mode().IsRegular() {
			if files = append(files, path); len(files) > MaxCaseFiles {
				return fs.SkipAll
			}
		}
		return err
	})
	return files, err
}

// A piece is one object, and the file that it came from.
type piece[T any] struct {
	file  string
	value T
}

// A run is the records of one file, or of several that continue one another.
type run struct {
	file  string
	first uint64 // The sequence that it starts at.
	items []canon.Raw
}

// pieces are a case's files, sorted by what they hold. None is verified yet.
type pieces struct {
	runs         []*run
	sweeps       []piece[canon.Value]
	decisions    []piece[canon.Value]
	evidence     []piece[*wcm.Evidence]
	manifests    []piece[*wcm.Manifest]
	quotes       []piece[canon.Value] // WCM quotes outside any evidence object.
	reports      []File               // SNP evidence in any other envelope.
	endorsements []File
	devices      []File // VSTD-3.
	hasReceipt   bool

	// evidenceFiles are the files that hold any of those, and others the names of the rest.
	evidenceFiles []File
	others        []string
}

func (p *pieces) hasWCM() bool {
	return len(p.runs)+len(p.sweeps)+len(p.decisions)+len(p.evidence)+len(p.manifests)+len(p.quotes) > 0
}

// sortCase recognises each file from its content. Damaged evidence is a FAIL in the report.
func sortCase(report *verdict.Report, files []File) (*pieces, error) {
	p := new(pieces)
	for _, file := range files {
		isEvidence, err := p.addJSON(file)
		if isUnreadable(err) {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		if !isEvidence {
			switch kind := snp.Recognise(file.Data); {
			case kind.IsEvidence():
				p.reports, isEvidence, err = append(p.reports, file), true, nil
			case kind.IsEndorsement() && len(file.Data) > 0:
				file.Data = withoutPrivateKeys(file.Data)
				p.endorsements, isEvidence, err = append(p.endorsements, file), true, nil
			default:
				// What is named as JSON but cannot be read might be a denial or a failed sweep.
				isEvidence = err != nil && slices.Contains([]string{".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(file.Name)))
			}
		}
		if !isEvidence {
			p.others = append(p.others, file.Name)
			continue
		}
		if p.evidenceFiles = append(p.evidenceFiles, file); err != nil {
			report.Fail("format", "%s: %v", file.Name, err)
		}
	}
	p.joinRuns()
	return p, nil
}

// withoutPrivateKeys keeps a key that shares a PEM file with certificates out of any bundle.
func withoutPrivateKeys(data []byte) []byte {
	blocks := keyfile.PEMBlocks(data)
	isKey := func(block *pem.Block) bool { return strings.Contains(block.Type, "PRIVATE") }
	if !slices.ContainsFunc(blocks, isKey) {
		return data
	}
	var public []byte
	for _, block := range slices.DeleteFunc(blocks, isKey) {
		public = append(public, pem.EncodeToMemory(block)...)
	}
	return public
}

// addJSON takes the WCM or VSTD-3 evidence in a file, and reports whether there is any.
func (p *pieces) addJSON(file File) (isEvidence bool, _ error) {
	var records *run
	var stray error
	position := 0
	for item, err := range wcmItems(bytes.NewReader(file.Data)) {
		var value canon.Value
		if err == nil {
			value, err = item.Parse()
		}
		if err != nil {
			return isEvidence, err
		}
		shape := wcm.Recognize(value)
		switch position++; {
		case shape == wcm.RecordShape || shape == wcm.ReceiptShape:
			if records == nil {
				first, _ := value.Get("sequence").Uint()
				records = &run{file: file.Name, first: first}
				p.runs = append(p.runs, records)
			}
			records.items, p.hasReceipt = append(records.items, item), p.hasReceipt || shape == wcm.ReceiptShape
		case shape != wcm.NotWCM:
			if err := p.addObject(file.Name, shape, value); err != nil {
				return true, fmt.Errorf("%s: %w", shape, err)
			}
		case position == 1 && vstd.Recognize(value) != vstd.NotVSTD:
			p.devices = append(p.devices, file)
			return true, nil
		case vstd.IsSignedRoot(value): // What a submitter sent to the log shows nothing here.
			continue
		default:
			stray = cmp.Or(stray, fmt.Errorf("item %d is not evidence of any known kind", position))
			continue
		}
		isEvidence = true
	}
	if !isEvidence {
		return false, nil
	}
	return true, stray
}

func (p *pieces) addObject(file string, shape wcm.Shape, value canon.Value) error {
	switch shape {
	case wcm.SweepShape:
		p.sweeps = append(p.sweeps, piece[canon.Value]{file, value})
	case wcm.RenewalShape:
		p.decisions = append(p.decisions, piece[canon.Value]{file, value})
	case wcm.QuoteShape:
		p.quotes = append(p.quotes, piece[canon.Value]{file, value})
	case wcm.EvidenceShape:
		evidence, err := wcm.ParseEvidence(value)
		if err != nil {
			return err
		}
		p.evidence = append(p.evidence, piece[*wcm.Evidence]{file, evidence})
	default:
		manifest, err := wcm.ParseManifest(value)
		if err != nil {
			return err
		}
		p.manifests = append(p.manifests, piece[*wcm.Manifest]{file, manifest})
	}
	return nil
}

// joinRuns puts together a lease that was saved in parts, such as a file for each record.
func (p *pieces) joinRuns() {
	slices.SortStableFunc(p.runs, func(a, b *run) int { return cmp.Compare(a.first, b.first) })
	var joined []*run
	for _, next := range p.runs {
		if i := slices.IndexFunc(joined, func(r *run) bool { return r.first+uint64(len(r.items)) == next.first }); i >= 0 {
			joined[i].items = append(joined[i].items, next.items...)
		} else {
			joined = append(joined, next)
		}
	}
	p.runs = joined
}

func (r *run) all(yield func(canon.Raw, error) bool) {
	for _, item := range r.items {
		if !yield(item, nil) {
			return
		}
	}
}
