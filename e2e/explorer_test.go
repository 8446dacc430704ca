package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/wcm"
)

// A browser is one tab of a headless Chromium that can reach only loopback.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(sharedtest.Program(t, "chromium")), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	return must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")")))(b.t)
}

// follow does something that loads a page, and demands that the page's text matches.
func (b *browser) follow(pattern string, steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(chromedp.RunResponse(b.ctx, steps...))(b.t)
	b.do(chromedp.WaitReady("footer"))
	if text := b.eval("document.body.innerText"); !regexp.MustCompile(pattern).MatchString(text) {
		b.t.Fatalf("%s: no match for %q in\n%s", b.eval("location"), pattern, text)
	}
}

func (b *browser) click(xpath, pattern string) {
	b.t.Helper()
	b.follow(pattern, chromedp.Click(xpath))
}

// flaws lists what is wrong with the page as it is now displayed.
const flaws = `[
	!document.styleSheets.length && "the policy blocks the stylesheet",
	document.documentElement.scrollWidth > innerWidth && "it scrolls sideways",
	performance.getEntriesByType("resource").length && "it loads other files",
	document.querySelector("script, [style]") && "it has a script or an inline style",
	document.querySelectorAll("h1").length != 1 && "it has no single heading",
	document.querySelector("svg:not([aria-label], [aria-hidden])") && "a drawing has no text alternative",
	[...document.querySelectorAll("input")].some(i => !i.labels.length && !i.ariaLabel) && "a field has no label",
	[...document.querySelectorAll("svg text")].some(text => {
		const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect()
		return inner.width && (inner.left < outer.left - 1 || inner.right > outer.right + 1 || inner.bottom > outer.bottom + 1)
	}) && "a drawing cuts off its words",
].filter(Boolean)`

// inspect checks the page in light, in dark and on a phone. If ANCHORD_SCREENSHOTS
// names a folder, it saves a picture of each there.
func (b *browser) inspect(name string) {
	b.t.Helper()
	backgrounds := map[string]bool{}
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 360}, {"dark", "dark", 1180}, {"light", "light", 1180}} {
		b.do(chromedp.EmulateViewport(look.width, 700))
		must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		}))(b.t)
		if found := b.eval(flaws); found != "" {
			b.t.Errorf("%s, %s: %s", name, look.name, found)
		}
		backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
		if dir := os.Getenv("ANCHORD_SCREENSHOTS"); dir != "" {
			picture := must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
			if err := os.WriteFile(filepath.Join(dir, name+"-"+look.name+".png"), picture, 0o644); err != nil {
				b.t.Fatal(err)
			}
		}
	}
	if len(backgrounds) != 2 {
		b.t.Errorf("%s: light and dark have the backgrounds %v", name, backgrounds)
	}
}

func TestTheExplorerInABrowser(t *testing.T) {
	b := newBrowser(t)
	d := demonstrate(t, t.TempDir())
	home := chromedp.Navigate(d.url)
	b.follow(`(?s)3 of 3.*witness-c.*Recent findings`, home)
	b.inspect("overview")

	for _, finding := range []struct{ name, kind, badge, drawn string }{
		{"gap", "Lease", "gap", `Not anchored \(gap\)`},
		{"late", "Lease", "late anchoring", `Started \(late anchoring\)`},
		{"overdue", "Lease", "overdue wipe", `No wipe \(overdue wipe\)`},
		{"reset", "Device", "reset", `Device root \(reset\)`},
		{"rollback", "Device", "fork", `Another history: Device root \(fork\)`},
		{"sweep", "Sweep", "reused nonce", `Failed sweep.*Another history: Clean sweep`},
		{"fork", "Lease", "fork", `Revoked.*Another history: Renewed \(fork\)`},
	} {
		b.follow("Overview", home)
		b.click(fmt.Sprintf(`//li[.//span[.=%q]]//a[b=%q]`, finding.badge, finding.kind), "Timeline")
		if words := b.eval(`document.querySelector(".wide").ariaLabel`); !regexp.MustCompile(finding.drawn).MatchString(words) {
			t.Errorf("%s is drawn as %q", finding.name, words)
		}
		b.inspect(finding.name)
	}
	// The page's own commands work.
	command := func(replacements ...string) outcome {
		words := strings.Fields(strings.NewReplacer(append(replacements, "POLICY", d.file("log/policy"))...).Replace(b.eval(`[...document.querySelectorAll("pre")].at(-1).innerText`)))
		return run(t, words[0], words[1:]...)
	}
	command().expect(1, "two histories were signed")
	b.click(`//a[starts-with(@href, "model/")]`, `(?s)Leases.*running`)
	b.inspect("model")
	command("RUNTIME_KEY", regexp.MustCompile(`[\w-]{43}`).FindString(string(must(os.ReadFile(d.file("trust.yaml")))(t)))).expect(1, "overdue")

	// By keyboard alone: past the skip link and the name, to the search box.
	record, _, _ := strings.Cut(string(must(os.ReadFile(d.file("lease.jsonl")))(t)), "\n")
	leaf := testlog.Objects(t, []byte(record))[0].Leaf
	b.follow("Overview", home)
	b.follow(`(?s)Entry \d+.*lease_started.*Inclusion proof`, chromedp.KeyEvent(kb.Tab+kb.Tab+kb.Tab+wcm.Digest(leaf.Object)+kb.Enter))
	b.inspect("entry")
	download := must(http.Get(b.eval(`document.querySelector("[download]").href`)))(t) //nolint:bodyclose // The next line does.
	defer download.Body.Close()
	proof := saved(t, "proof", bytes.TrimSuffix(must(io.ReadAll(download.Body))(t), []byte("\n")))
	command("OBJECT.json", saved(t, "record.json", []byte(record)), b.eval(`document.querySelector("[download]").download`), proof).expect(0, "^PASS")
	b.click(`//a[starts-with(@href, "signer/")]`, "Streams")
	b.inspect("signer")

	b.click(`//a[.="Find by id"]`, "A device")
	b.inspect("search")
	b.follow("Nothing is anchored", chromedp.SendKeys(`//input[@name="device"]`, "physical:gpu-9"+kb.Enter))
	b.inspect("not-found")
	b.follow("reset", chromedp.SendKeys(`//input[@name="device"]`, "physical:gpu-0"+kb.Enter))
	if address := b.eval("location"); strings.Contains(address, "gpu") {
		t.Errorf("the device's id is in %s", address)
	}

	b.follow("Nothing is anchored yet", chromedp.Navigate(serve(t, t.TempDir()).url))
	b.inspect("empty")
}
