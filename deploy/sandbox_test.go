package deploy

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/sharedtest"
)

func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "anchord-deploy")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	if output, err := exec.Command("go", "build", "-o", bin, "../cmd/...").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building the programs: %v\n%s", err, output))
	}
	if err := os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		panic(err)
	}
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func write(t testing.TB, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

// eventually calls try until it succeeds.
func eventually(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func get(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, response.Status)
	}
	return string(body), err
}

func awaitOK(t testing.TB, url string) {
	t.Helper()
	eventually(t, func() error { _, err := get(url); return err })
}

// A sandbox stands in for a set of machines or containers, each known by its host name.
type sandbox struct {
	t     *testing.T
	dir   string
	ports map[string]string // From HOST:PORT to the port on loopback.
}

func newSandbox(t *testing.T) *sandbox { return &sandbox{t, t.TempDir(), map[string]string{}} }

var (
	firstPort  = rand.IntN(4000)
	portsTaken atomic.Int32
)

// port stays below the kernel's own range. The port 10,000 above is free too: SeaweedFS serves gRPC there.
func (s *sandbox) port(host, port string) string {
	free := func(port int) bool {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil && listener.Close() == nil
	}
	key := host + ":" + port
	for s.ports[key] == "" {
		if p := 5000 + firstPort + int(portsTaken.Add(1)); free(p) && free(p+10_000) {
			s.ports[key] = fmt.Sprint(p)
		}
	}
	return s.ports[key]
}

func (s *sandbox) url(host, port string) string { return "http://127.0.0.1:" + s.port(host, port) }

func (s *sandbox) path(host, path string) string { return filepath.Join(s.dir, host, path) }

var (
	addressOrPortFlag = regexp.MustCompile(`(127\.0\.0\.1|0\.0\.0\.0|[a-z][a-z0-9-]*):(\d{4})\b|\.port=(\d{4})\b`)
	absolutePath      = regexp.MustCompile(`(?m)(^|[ =])/`)
)

// localize moves the paths in a host's command line or config file into the sandbox, and its addresses to loopback.
func (s *sandbox) localize(host, text string) string {
	text = addressOrPortFlag.ReplaceAllStringFunc(text, func(found string) string {
		switch match := addressOrPortFlag.FindStringSubmatch(found); match[1] {
		case "":
			return ".port=" + s.port(host, match[3])
		case "127.0.0.1", "0.0.0.0":
			return "127.0.0.1:" + s.port(host, match[2])
		default:
			return "127.0.0.1:" + s.port(match[1], match[2])
		}
	})
	return absolutePath.ReplaceAllString(strings.ReplaceAll(text, "0.0.0.0", "127.0.0.1"), "${1}"+s.path(host, "")+"/")
}

// command inherits nothing but PATH, as under systemd or in a container.
func command(t testing.TB, args []string, env ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(sharedtest.Program(t, args[0]), args[1:]...)
	cmd.Env = append(env, "PATH="+os.Getenv("PATH"))
	return cmd
}

// start runs a command until stop is called or the test ends. Stop returns how it ended.
func start(t *testing.T, cmd *exec.Cmd) (stop func(syscall.Signal) error) {
	t.Helper()
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	check(t, cmd.Start())
	wait := sync.OnceValue(cmd.Wait)
	stop = func(signal syscall.Signal) error {
		_ = cmd.Process.Signal(signal) // It may have ended.
		return wait()
	}
	t.Cleanup(func() {
		if _ = stop(syscall.SIGKILL); t.Failed() {
			t.Logf("%s:\n%s", cmd, output.String()[max(0, output.Len()-2000):])
		}
	})
	return stop
}

// run runs a command to its end, demands an exit status, and returns its standard output.
func run(t testing.TB, status int, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%s: %v, want exit status %d\n%s%s", cmd, err, status, stdout, &stderr)
	}
	return string(stdout)
}

// anchorLease anchors the sample through one URL. Through the other it must pass, and fail when cut short.
func anchorLease(t *testing.T, dataDir, submitURL, verifyURL string) {
	t.Helper()
	policy := filepath.Join(dataDir, "policy")
	awaitOK(t, submitURL+"/readyz")
	awaitOK(t, verifyURL+"/readyz")
	run(t, 0, exec.Command("anchord", "submit", "../samples/lease.json", "--url", submitURL,
		"--log-policy", policy, "--token-file", filepath.Join(dataDir, "submit.token")))
	for file, status := range map[string]int{"lease.json": 0, "lease-cut.json": 1} {
		run(t, status, exec.Command("anchor-verify", "lease", "../samples/"+file, "--url", verifyURL,
			"--log-policy", policy, "--trust", "../samples/trust.yaml", "--max-delay", "off"))
	}
}

// awaitMetrics waits until what the URLs serve, taken together, matches each pattern at the start of a line.
func awaitMetrics(t *testing.T, urls []string, patterns ...string) {
	t.Helper()
	eventually(t, func() error {
		var all string
		for _, url := range urls {
			metrics, err := get(url + "/metrics")
			if err != nil {
				return err
			}
			all += metrics
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)^" + pattern).MatchString(all) {
				return fmt.Errorf("no metric matches %s", pattern)
			}
		}
		return nil
	})
}
