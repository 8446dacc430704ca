package deploy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/anchord/anchord/internal/s3test"
	"github.com/anchord/anchord/internal/sharedtest"
)

// A service is as `docker-compose config` resolves it.
type service struct {
	Image               string
	Build               struct{ Target string }
	Entrypoint, Command []string
	Environment         map[string]string
	NetworkMode         string              `json:"network_mode"`
	DependsOn           map[string]struct{} `json:"depends_on"`
	Restart             string
	Volumes             []struct{ Source, Target string }
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
}

var secrets = []string{"MYSQL_PASSWORD=a-test-password", "S3_SECRET_KEY=a-test-secret"}

func resolve(t *testing.T, file string, env ...string) *exec.Cmd {
	return command(t, []string{"docker-compose", "-f", "compose/" + file, "--env-file", os.DevNull, "config", "--format", "json"}, env...)
}

// A project runs the services of a Compose file as plain processes.
type project struct {
	*sandbox
	Services map[string]service
	stop     map[string]func(syscall.Signal) error // Nil for a service that has run to its end.
}

func load(t *testing.T, file string) *project {
	p := &project{sandbox: newSandbox(t), stop: map[string]func(syscall.Signal) error{}}
	// The output is a Compose file again, with its dollar signs doubled.
	check(t, json.Unmarshal([]byte(strings.ReplaceAll(run(t, 0, resolve(t, file, secrets...)), "$$", "$")), p))
	for name, service := range p.Services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port beyond loopback", name)
			}
		}
		for _, volume := range service.Volumes {
			mount := p.path(name, volume.Target)
			check(t, os.MkdirAll(p.volume(volume.Source), 0o700))
			check(t, os.MkdirAll(filepath.Dir(mount), 0o700))
			check(t, os.Symlink(p.volume(volume.Source), mount))
		}
	}
	return p
}

func (p *project) volume(name string) string { return p.path("volumes", name) }

// stage returns the arguments of each instruction in one stage of the Dockerfile.
func stage(t *testing.T, name string) map[string]string {
	_, text, _ := strings.Cut(read(t, "Dockerfile"), " AS "+name+"\n")
	text, _, _ = strings.Cut(text, "\nFROM ")
	instructions := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^([A-Z]+) (.*)$`).FindAllStringSubmatch(text, -1) {
		instructions[match[1]] = match[2]
	}
	return instructions
}

// command returns what the container of a service would run.
func (p *project) command(name string) *exec.Cmd {
	service, entrypoint, workdir := p.Services[name], []string{"weed"}, ""
	var env []string
	if service.Build.Target != "" {
		image := stage(p.t, service.Build.Target)
		check(p.t, json.Unmarshal([]byte(image["ENTRYPOINT"]), &entrypoint))
		env, workdir = strings.Fields(image["ENV"]), image["WORKDIR"]
		write(p.t, p.path(name, "/usr/local/bin/setup"), read(p.t, "compose/setup"))
	}
	if service.Entrypoint != nil {
		entrypoint = service.Entrypoint
	}
	for key, value := range service.Environment {
		env = append(env, key+"="+value)
	}
	args := slices.Concat(entrypoint, service.Command)
	host := cmp.Or(strings.TrimPrefix(service.NetworkMode, "service:"), name)
	for _, list := range [][]string{args, env} {
		for i := range list {
			list[i] = p.localize(host, list[i])
		}
	}
	cmd := command(p.t, args, env...)
	cmd.Dir = p.path(host, workdir)
	return cmd
}

// up starts a service after those that it depends on, and waits for one that is meant to end.
func (p *project) up(name string) {
	if _, started := p.stop[name]; started {
		return
	}
	service := p.Services[name]
	for dependency := range service.DependsOn {
		p.up(dependency)
	}
	switch {
	case name == "mariadb":
		p.stop[name] = p.startMariaDB(service)
	case service.Restart == "":
		p.stop[name] = nil
		run(p.t, 0, p.command(name))
	default:
		p.stop[name] = start(p.t, p.command(name))
	}
}

func (p *project) upAll() {
	for _, name := range slices.Sorted(maps.Keys(p.Services)) {
		p.up(name)
	}
}

// startMariaDB stands in for the image's entry point and health check.
func (p *project) startMariaDB(service service) func(syscall.Signal) error {
	me, err := user.Current()
	check(p.t, err)
	env, grants, port := service.Environment, p.path("mariadb", "grants.sql"), p.port("mariadb", "3306")
	write(p.t, grants, fmt.Sprintf("CREATE DATABASE %[1]s;\nGRANT ALL ON %[1]s.* TO %s IDENTIFIED BY '%s';\n",
		env["MARIADB_DATABASE"], env["MARIADB_USER"], env["MARIADB_PASSWORD"]))
	common := []string{"--no-defaults", "--datadir=" + p.volume("mariadb"), "--user=" + me.Username}
	run(p.t, 0, command(p.t, slices.Concat([]string{"mariadb-install-db"}, common, []string{"--skip-test-db", "--skip-name-resolve"})))
	stop := start(p.t, command(p.t, slices.Concat([]string{"mariadbd"}, common, service.Command,
		[]string{"--bind-address=127.0.0.1", "--port=" + port, "--socket=socket", "--init-file=" + grants})))
	eventually(p.t, func() error {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return stop
}

// expectWitnessed demands that all three witnesses cosign, and that the monitor audits the lease.
func (p *project) expectWitnessed(frontEnds ...string) {
	urls := []string{p.url("monitor", "9464")}
	for _, name := range frontEnds {
		urls = append(urls, p.url(name, "9463"))
	}
	awaitMetrics(p.t, urls, `anchord_monitor_audited_entries [1-9]`,
		`anchord_witness_up\{witness="witness-a"\} 1`, `anchord_witness_up\{witness="witness-b"\} 1`, `anchord_witness_up\{witness="witness-c"\} 1`)
}

func TestComposeComesUpFromNothing(t *testing.T) {
	t.Parallel()
	p := load(t, "compose.yaml")
	p.upAll()
	log := p.url("log", "8080")
	anchorLease(t, p.volume("log"), log, log)
	p.expectWitnessed("log")

	// A second `up` runs setup beside the servers, and two witnesses are a quorum.
	policy := read(t, p.volume("public/policy"))
	run(t, 0, p.command("setup"))
	if read(t, p.volume("public/policy")) != policy {
		t.Error("a second setup changed the policy")
	}
	check(t, p.stop["witness-a"](syscall.SIGTERM))
	run(t, 0, exec.Command("anchord", "submit", "--data", p.volume("log"), "../samples/sweep.json"))
	awaitMetrics(t, []string{p.url("log", "9463")}, `anchord_witness_failures_total\{witness="witness-a"\} [1-9]`)
}

func TestScaleOutComesUpFromNothing(t *testing.T) {
	t.Parallel()
	for _, program := range s3test.Programs {
		sharedtest.Program(t, program)
	}
	p := load(t, "scale-out.yaml")
	p.upAll()
	anchorLease(t, p.volume("log"), p.url("log", "8080"), p.url("log-2", "8080"))
	p.expectWitnessed("log", "log-2")
	run(t, 0, p.command("buckets"))
	anchorLease(t, p.volume("log"), p.url("log-2", "8080"), p.url("log", "8080"))
	if _, err := get(p.url("seaweedfs", "8333") + "/archive/log.vkey"); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("reading the archive with no key: %v, want 403", err)
	}
}

func TestScaleOutHasNoDefaultSecret(t *testing.T) {
	for _, only := range secrets {
		run(t, 1, resolve(t, "scale-out.yaml", only))
	}
}
