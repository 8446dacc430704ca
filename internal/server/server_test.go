package server_test

import (
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/testlog"
)

func write(t *testing.T, path string, data []byte) string {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheEnvironmentOverridesTheFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("ANCHORD_QUOTA", "7")
	config, err := server.LoadConfig(write(t, filepath.Join(dir, "log.yaml"), []byte("\ufeffdata: here\r\nquota: 5\r\nseal_interval: 2s\r\nlog_level: warn\r\n")))
	if err != nil || config.Data != filepath.Join(dir, "here") || config.Quota != 7 || config.SealInterval != 2*time.Second || config.LogLevel != slog.LevelWarn || !config.Archive {
		t.Errorf("got %+v, %v", config, err)
	}
}

func TestTLSAndAPublicURL(t *testing.T) {
	// A test server has a certificate for 127.0.0.1, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	config, dir := testlog.Config(t), t.TempDir()
	config.TLSCert = write(t, filepath.Join(dir, "cert"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
	config.TLSKey = write(t, filepath.Join(dir, "key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	config.PublicURL, config.MetricsListen = "https://log.example.org/main/", "127.0.0.1:0"
	l := testlog.Start(t, config)
	l.Client.HTTP = lender.Client()
	defer l.Client.HTTP.CloseIdleConnections()
	l.Submit(t, testlog.Records(t, "over TLS", 2)...)
	if log := l.Client.Policy.Logs[0]; !strings.HasPrefix(l.URL, "https://") || log.URL != "https://log.example.org/main" || log.Origin != "log.example.org/main" {
		t.Errorf("at %s, the policy says %+v", l.URL, log)
	}
	response, err := l.Client.HTTP.Get(l.URL + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	if response.Body.Close(); response.StatusCode != http.StatusNotFound {
		t.Errorf("the public address answers /metrics with %s", response.Status)
	}
}

func TestAnInterruptedCreationStartsOver(t *testing.T) {
	config := testlog.Config(t)
	if _, err := server.Init(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	dir := server.Directory(config.Data)
	write(t, dir.Path("unfinished"), nil)
	for _, file := range []string{server.KeyFile, server.PolicyFile} {
		if err := os.Remove(dir.Path(file)); err != nil {
			t.Fatal(err)
		}
	}
	testlog.Start(t, config).Submit(t, testlog.Records(t, "new", 1)...)
}
