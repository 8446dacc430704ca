package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/anchord/anchord/internal/server"
)

// machine is the host name of the one machine that runs all three units.
const machine = "machine"

// assignments reads the KEY=VALUE lines of a unit or an environment file.
func assignments(text string) map[string]string {
	values := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(\w+)=(.*)$`).FindAllStringSubmatch(text, -1) {
		values[match[1]] = match[2]
	}
	return values
}

// startUnit runs a unit's ExecStart with the variables of its EnvironmentFile.
func (s *sandbox) startUnit(name string) (stop func(syscall.Signal) error) {
	unit := assignments(read(s.t, "systemd/"+name+".service"))
	var env map[string]string
	if file, optional := strings.CutPrefix(unit["EnvironmentFile"], "-"); !optional {
		env = assignments(read(s.t, s.path(machine, file)))
	}
	line := s.localize(machine, strings.TrimPrefix(unit["ExecStart"], "/usr/local/bin/"))
	state := s.path(machine, "/var/lib/"+unit["StateDirectory"])
	check(s.t, os.MkdirAll(state, 0o700))
	s.t.Cleanup(func() {
		if files, _ := os.ReadDir(state); len(files) == 0 {
			s.t.Errorf("%s kept nothing in its StateDirectory, the one place that it may write", name)
		}
	})
	return start(s.t, command(s.t, strings.Fields(os.Expand(line, func(name string) string { return env[name] }))))
}

// TestUnits follows docs/deploy.md.
func TestUnits(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	etc := func(name string) string { return s.path(machine, "/etc/anchord/"+name) }
	examples, err := os.ReadDir("config")
	check(t, err)
	for _, example := range examples {
		text := strings.ReplaceAll(read(t, "config/"+example.Name()), "https://log.example.org", "http://127.0.0.1:8080")
		write(t, etc(example.Name()), s.localize(machine, text))
	}
	data, logURL, witnessURL := s.path(machine, "/var/lib/anchord-log"), s.url(machine, "8080"), s.url(machine, "8081")

	stopLog := s.startUnit("anchord-log")
	awaitOK(t, logURL+"/readyz")
	write(t, etc("witness-logs"), read(t, etc("witness-logs"))+read(t, filepath.Join(data, "log.vkey")))
	stopWitness := s.startUnit("anchord-witness")
	awaitOK(t, witnessURL+"/healthz")
	vkey := strings.TrimSpace(read(t, s.path(machine, "/var/lib/anchord-witness/witness.vkey")))
	write(t, etc("witnesses.policy"), "witness a "+vkey+" "+witnessURL+"\nquorum a\n")
	check(t, stopLog(syscall.SIGTERM))
	stopLog = s.startUnit("anchord-log")
	anchorLease(t, data, logURL, logURL)

	// Some series exist only once there is something to count.
	run(t, 0, exec.Command("anchord", "submit", "--data", data, fork(t)))
	write(t, etc("log.policy"), read(t, filepath.Join(data, "policy")))
	stopMonitor := s.startUnit("anchord-monitor")
	_, _ = get(logURL + "/no-such-page")
	awaitMetrics(t, s.scrapeTargets(), alertSeries(t)...)

	for _, stop := range []func(syscall.Signal) error{stopMonitor, stopLog, stopWitness} {
		check(t, stop(syscall.SIGTERM))
	}
}

// TestS3ConfigLoads covers the one example that TestUnits does not run.
func TestS3ConfigLoads(t *testing.T) {
	for _, secret := range regexp.MustCompile(`(ANCHORD_\w+)=(.*)`).FindAllStringSubmatch(read(t, "config/log-s3.yaml"), -1) {
		t.Setenv(secret[1], secret[2])
	}
	config, err := server.LoadConfig("config/log-s3.yaml")
	check(t, err)
	check(t, config.Check())
	if !config.OnS3() || config.S3.SecretKey == "" {
		t.Errorf("the example and its variables do not make a front end")
	}
}
