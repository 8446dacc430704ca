package page

import (
	"encoding/xml"
	"html/template"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

var start = time.Date(2026, 11, 2, 9, 0, 0, 0, time.UTC)

// chain spells a lease with a letter for each event. Two share their records for as long as they are spelled alike.
func chain(spelled string) (leaves []entry.Leaf) {
	var previous entry.Digest
	for i, letter := range spelled {
		at := start.Add(time.Duration(i) * time.Second)
		leaves = append(leaves, entry.Leaf{
			Kind: entry.Record, Position: entry.Position{Sequence: uint64(i)}, Event: wcm.Event(1 + strings.IndexRune("srlvqwt", letter)),
			OccurredAt: at, LoggedAt: at, Cadence: time.Minute, Previous: previous, Object: entry.DomainHash("test", spelled[:i+1]),
		})
		previous = entry.Digest{Form: entry.SHA256, Sum: leaves[i].Object}
	}
	return leaves
}

func root(epoch, sequence uint64, value byte) entry.Leaf {
	return entry.Leaf{Kind: entry.Root, Position: entry.Position{Epoch: epoch, Sequence: sequence}, RollingRoot: entry.Hash{value}}
}

func logged(now time.Time, leaves ...[]entry.Leaf) Stream {
	s := Stream{Trusted: func(key edsig.PublicKey) bool { return key == edsig.PublicKey{} }}
	for i, leaf := range slices.Concat(leaves...) {
		s.Entries = append(s.Entries, entry.Logged{Index: uint64(i), Leaf: leaf})
	}
	s.Findings = history.Findings(s.Entries, history.Rules{Now: now, MaxDelay: time.Hour, Trusted: s.Trusted})
	return s
}

func (s Stream) against(presented []entry.Leaf, prefix bool) Stream {
	s.Presented, s.Prefix = presented, prefix
	return s
}

func TestWhatIsDrawn(t *testing.T) {
	long, stranger := chain("s"+strings.Repeat("r", 500)+"lqwt"), chain("s")
	stranger[0].Signer[0] = 1
	for want, stream := range map[string]Stream{
		"Started, 500 renewals, Lapsed, Wipe requested, Key wiped, Terminated":               logged(start, long),
		"Started, 99 renewals, Not anchored (gap), 390 renewals, Lapsed, Wipe requested":     logged(start, long[:100], long[111:503]),
		"Started, Revoked, No wipe (overdue wipe)":                                           logged(start.Add(time.Hour), chain("sv")),
		"Started, Renewed, Revoked. Another history: Renewed (fork), Renewed":                logged(start, chain("srv"), chain("srrr")[2:]),
		"Started, Renewed. Another history: Started (second signer)":                         logged(start, chain("sr"), stranger),
		"Started, Renewed, Revoked (not presented), Wipe requested":                          logged(start, chain("srvq")).against(chain("sr"), false),
		"Started, Renewed, Revoked (after this copy), Wipe requested":                        logged(start, chain("srvq")).against(chain("sr"), true),
		"Started, Renewed (not anchored), Renewed":                                           logged(start, chain("s")).against(chain("srr"), false),
		"Started, Revoked (not presented). Another history: Renewed (fork), Renewed":         logged(start, chain("sv")).against(chain("srr"), false),
		"Device root, Device root (reset)":                                                   logged(start, []entry.Leaf{root(0, 9, 1), root(1, 2, 2)}),
		"Device, Device root, Device root. Another history: Device root (fork), Device root": logged(start, []entry.Leaf{root(0, 3, 1), root(0, 9, 2), root(0, 3, 3), root(0, 6, 4)}),
		"Device root, Device root (not anchored)":                                            logged(start, []entry.Leaf{root(0, 1, 1)}).against([]entry.Leaf{root(0, 0, 9), root(0, 1, 1), root(0, 2, 2), root(0, 3, 3)}, false),
	} {
		if got := Draw(stream).inWords(); got != "Timeline: "+want+"." {
			t.Errorf("got  %s\nwant Timeline: %s.", got, want)
		}
	}
}

// Whatever a signer anchors, the drawing is small and well formed, no two nodes
// share a place, each edge runs forward, and the table lists what it may.
func TestAnyStreamCanBeDrawn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		kind, places := entry.Kind(1+random.IntN(3)), 1+random.Uint64N(40)
		leaves := func() (leaves []entry.Leaf) {
			for range 1 + random.IntN(40) {
				leaf := entry.Leaf{Kind: kind, Event: wcm.Event(1 + random.IntN(7)), Cadence: time.Second, OccurredAt: start, LoggedAt: start}
				leaf.Object[0], leaf.RollingRoot[0], leaf.Signer[0] = byte(random.IntN(40)), byte(random.IntN(3)), byte(random.IntN(12)/9*random.IntN(7))
				leaf.Previous = entry.Digest{Form: entry.SHA256, Sum: entry.Hash{byte(random.IntN(40))}}
				if kind != entry.Sweep {
					leaf.Position.Sequence = math.MaxUint64 + random.Uint64N(places)
				}
				leaves = append(leaves, leaf)
			}
			return leaves
		}
		stream := logged(start.Add(time.Hour), leaves())
		if random.IntN(2) == 0 {
			stream = stream.against(leaves(), false)
		}
		timeline := Draw(stream)
		taken := map[[2]int]bool{}
		for _, n := range timeline.nodes {
			place := [2]int{n.column, n.lane}
			if taken[place] || n.lane >= maxLanes || n.column > 2*maxColumns {
				t.Fatalf("a node at %v in %s", place, timeline.inWords())
			}
			if taken[place] = true; n.parent != nil && (n.parent.column > n.column || !slices.Contains(timeline.nodes, n.parent)) {
				t.Fatalf("a stray edge to %v in %s", place, timeline.inWords())
			}
		}
		listed := 0
		for _, group := range timeline.Groups() {
			listed += len(group.Steps)
		}
		if listed != len(timeline.Steps) {
			t.Fatalf("%d of %d steps are listed", listed, len(timeline.Steps))
		}
		if err := xml.Unmarshal([]byte(timeline.Tall()), new(struct{})); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAReportsTextStaysText(t *testing.T) {
	const markup = `<script>"x"</script>` + "\u202e"
	report := new(verdict.Report)
	report.Fail(markup, "%s", markup)
	report.Note(markup, "%s", markup)
	report.Skip(markup)
	var out strings.Builder
	named := []Named{{markup, logged(start, chain("sr"))}, {"never anchored", Stream{}}}
	if err := (Report{Report: report, Command: markup, Origins: []string{markup}, Streams: named}).Write(&out); err != nil {
		t.Fatal(err)
	}
	if page := out.String(); strings.Contains(page, "<script") || strings.Contains(page, "\u202e") || !strings.Contains(page, template.HTMLEscapeString("<script>")) {
		t.Error(page)
	}
}

func TestAFleetsReportDrawsTheDeviceThatFailed(t *testing.T) {
	r := Report{Report: new(verdict.Report), Streams: slices.Repeat([]Named{{"device good", logged(start, chain("s"))}}, 100)}
	r.Streams = append(r.Streams, Named{"device bad", logged(start, chain("sv"))})
	r.Fail("device bad completeness", "")
	var out strings.Builder
	if err := r.Write(&out); err != nil || !strings.Contains(out.String(), "Timeline: Started, Revoked.") || !strings.Contains(out.String(), "89 more streams") {
		t.Error(err, out.String())
	}
}

func BenchmarkDraw(b *testing.B) {
	stream := logged(start, chain("s"+strings.Repeat("r", 200)))
	for b.Loop() {
		Draw(stream).Wide()
	}
}
