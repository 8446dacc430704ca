package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/sharedtest"
)

// script returns a page's sh blocks as one script. A command must succeed unless its
// comment begins with another verdict. Blocks marked shell need the reader's own files.
func script(page string) string {
	var blocks []string
	for _, block := range regexp.MustCompile("(?ms)^```sh\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, strings.ReplaceAll(block[1], "\\\n", ""))
	}
	text := strings.Join(blocks, "")
	for verdict, status := range map[string]string{"FAIL": "1", "UNKNOWN": "3"} {
		text = regexp.MustCompile(`(?m)^(.*\S) +# `+verdict+`.*$`).ReplaceAllString(text, `s=0; ${1} || s=$$?; [ $$s = `+status+` ]`)
	}
	// The programs are built already.
	return regexp.MustCompile(`(?m)^go (install|build) .*$`).ReplaceAllString(text, "")
}

func TestTheGuidesCommandsWork(t *testing.T) {
	t.Parallel()
	for _, page := range []string{
		"README.md", "docs/runtime.md", "docs/verifier.md", "docs/witness.md", "docs/operations.md", "docs/monitor.md",
		"docs/configuration.md", "docs/http-api.md", "docs/wcm.md", "docs/vstd.md", "docs/snp.md", "docs/check.md",
	} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			commands := script(string(must(os.ReadFile(filepath.Join(sharedtest.Root(), page)))(t)))
			if !strings.Contains(commands, "anchor") {
				t.Fatal("it has no commands")
			}
			for _, tool := range []string{"curl", "python3"} {
				if strings.Contains(commands, tool+" ") {
					sharedtest.Program(t, tool)
				}
			}
			if !strings.Contains(commands, "anchord serve") {
				commands = "anchord serve 2>served &\nuntil grep -qs msg=serving served; do kill -0 $!; sleep 0.05; done\n" + commands
			}
			log := unusedAddress(t)
			commands = strings.NewReplacer("127.0.0.1:8080", log, "127.0.0.1:8081", unusedAddress(t), "127.0.0.1:9464", "127.0.0.1:0").Replace(commands)
			dir := t.TempDir()
			for _, name := range []string{"samples", "client"} {
				noError(t, os.Symlink(filepath.Join(sharedtest.Root(), name), filepath.Join(dir, name)))
			}
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, sharedtest.Program(t, "bash"), "-euxc", "trap 'while kill $(jobs -pr) 2>/dev/null; do sleep 0.1; done' EXIT\n"+commands)
			cmd.Dir, cmd.WaitDelay = dir, time.Second
			cmd.Env = append(os.Environ(), "ANCHORD_LISTEN="+log, "PYTHONDONTWRITEBYTECODE=1", "PATH="+binDir+string(os.PathListSeparator)+os.Getenv("PATH"))
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
