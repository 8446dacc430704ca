package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/vstd/emulator"
)

func TestSubmitNamesWhatIsWrong(t *testing.T) {
	log, records := serve(t, t.TempDir()), testlog.Records(t, "named", 3)
	forged := bytes.Replace(records[2], []byte("named"), []byte("other"), 1)
	for pattern, lines := range map[string][][]byte{
		`bad: line 4, item 2: refused: the log answered 400 Bad Request: the signature does not verify`: {records[0], nil, records[1], forged},
		`bad: line 2, item 1: refused: the file ends in the middle`:                                     {records[0], []byte(`{"kind":`)},
		`bad: line 3, item 1: refused: not valid JSON: invalid character`:                               {records[0], []byte("{\nkind}"), records[1]},
		`bad: line 1, item 0: refused: not a JSON object`:                                               {[]byte("title"), records[0]},
		`bad: line 1, item 0: refused: it is a renewal decision`:                                        {must(os.ReadFile(sample("renewal.json")))(t)},
		`bad: line 1, item 0: refused: .* give --key`:                                                   {must(os.ReadFile(sample("vstd/record.json")))(t)},
		`bad: refused: .* cut short`:                                                                    {[]byte("["), records[0], []byte(",")},
		`bad: refused: it holds no evidence`:                                                            {[]byte("[]")},
	} {
		log.submit(saved(t, "bad", lines...), sample("sweep.json")).expect(1, pattern, "sweep.json: anchored 1 entry")
	}
	log.submit(saved(t, "good", records...)).expect(0, `anchored 3 entries, from index \d+ to \d+\n`)

	log.submit("missing.json").expect(1, "missing.json: no such file")
	log.submit(t.TempDir()).expect(1, "holds no files")
	log.submit(log.file("submit.token")).expect(1, "own files")
	log.submit("-", "--follow").expect(2, "not standard input")
	log.submit("-", "--state", "dir").expect(2, "goes with --follow")
	log.submit("-", "--namespace", "n").expect(2, "goes with --key")
}

func TestSubmitAFolderOfSeveralBatches(t *testing.T) {
	log, records := serve(t, t.TempDir()), testlog.Records(t, "long", 8300)
	file := saved(t, "long.jsonl", records...)
	receipts := filepath.Join(filepath.Dir(file), "receipts.jsonl")
	log.submit(filepath.Dir(file), "--receipts", receipts).expect(0, "long.jsonl: anchored 8300 entries")
	log.verify("inclusion", file, "--receipts", receipts).expect(0)

	records[8250] = bytes.Replace(records[8250], []byte("long"), []byte("other"), 1)
	must(0, os.Rename(saved(t, "long.jsonl", records...), file))(t)
	output := log.submit(filepath.Dir(file), "--receipts", receipts).expect(1, "already held 8192", "line 8251, item 8250: ")
	if strings.Contains(output.stderr, "receipts.jsonl") {
		t.Errorf("it read its own receipts: %s", output.stderr)
	}
}

func TestSubmitSignsRootsInAnyLayout(t *testing.T) {
	log, signer := serve(t, t.TempDir()), newRootSigner(t)
	device := lived(time.Now(), slices.Concat([]string{"a", "reset"}, slices.Repeat([]string{"b"}, 200))...)
	head := device.Anchor()
	for name, text := range map[string][]byte{
		"anchor": emulator.File(head), "record": emulator.File(*device.Record()), "receipt": emulator.File(*emulator.Receipt("r", device)),
		"anchors": slices.Concat([]byte("["), emulator.File(head), []byte(","), emulator.File(device.Record().Anchors[0]), []byte("]")),
	} {
		var pretty bytes.Buffer
		must(0, json.Indent(&pretty, text, "", "  "))(t)
		receipts := filepath.Join(t.TempDir(), "receipts.jsonl")
		log.submit(saved(t, name, pretty.Bytes()), "--key", signer.file, "--namespace", name, "--receipts", receipts).expect(0)
		log.verify("inclusion", saved(t, name, text), "--namespace", name, "--receipts", receipts).expect(0)
	}
}

func TestSubmitWithTokensAsAnOperatorHandsThemOut(t *testing.T) {
	log, signer := serve(t, t.TempDir()), newRootSigner(t)
	token := filepath.Join(t.TempDir(), "fleet.token")
	remote := func(args ...string) outcome {
		return run(t, "anchord", append([]string{"submit", "--data", log.dir, "--url", log.url}, args...)...)
	}
	remote(sample("lease.json")).expect(1, "401") // The local token never goes to a URL that was typed.
	run(t, "anchord", "token", "add", "fleet", "--data", log.dir, "--signer="+signer.public, "--out", token).expect(0)
	remote(sample("vstd/record.json"), "--token-file", token, "--key", signer.file).expect(0)
	remote(sample("lease.json"), "--token-file", token).expect(1, "item 0: .*403.*not among the allowed signers")
	remote(sample("lease.json"), "--token-file", log.file("audit.token")).expect(1, "403")
	run(t, "anchord", "token", "revoke", "fleet", "--data", log.dir).expect(0)
	remote(sample("vstd/record.json"), "--token-file", token, "--key", signer.file).expect(1, "401")
}
