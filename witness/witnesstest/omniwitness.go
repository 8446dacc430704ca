package witnesstest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	fnote "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchord/anchord/log/checkpoint"
)

// Omniwitness prepares dir for github.com/transparency-dev/witness/cmd/omniwitness,
// and returns its arguments and its vkeys: Ed25519, then ML-DSA if asked for.
// With these arguments it dials nobody, and syncs each commit as we do.
func Omniwitness(dir, address string, logs []checkpoint.Log, mldsa bool) (args, vkeys []string, err error) {
	const name = "omniwitness.example"
	list := "Logs:\n"
	for _, log := range logs {
		list += fmt.Sprintf("  - Origin: %q\n    PublicKey: %q\n", log.Origin, log.Key)
	}
	args = []string{"--listen=" + address, "--metrics_listen=", "--db_file=" + filepath.Join(dir, "state.db")}
	addFile := func(flag, content string) {
		path := filepath.Join(dir, fmt.Sprint(flag, len(args)))
		if args = append(args, "--"+flag+"="+path); err == nil {
			err = os.WriteFile(path, []byte(content), 0o600)
		}
	}
	addKey := func(skey, vkey string, _ error) { // Only a bad name is an error.
		addFile("private_key_path", skey)
		vkeys = append(vkeys, vkey)
	}
	addFile("additional_logs", list)
	addKey(note.GenerateKey(rand.Reader, name))
	if mldsa {
		addKey(fnote.GenerateMLDSAKey(name))
	}
	return args, vkeys, err
}
