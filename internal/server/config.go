package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"path/filepath"
	"time"

	"github.com/caarlos0/env/v11"

	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/s3"
)

// Config is how one log is run. docs/configuration.md explains each setting.
type Config struct {
	Data      string `yaml:"data" env:"DATA"`
	Listen    string `yaml:"listen" env:"LISTEN"`
	Origin    string `yaml:"origin" env:"ORIGIN"`
	PublicURL string `yaml:"public_url" env:"PUBLIC_URL"`
	TLSCert   string `yaml:"tls_cert" env:"TLS_CERT"`
	TLSKey    string `yaml:"tls_key" env:"TLS_KEY"`

	Open    bool     `yaml:"open" env:"OPEN"`
	Signers []string `yaml:"signers" env:"SIGNERS"`
	Quota   int      `yaml:"quota" env:"QUOTA"`
	Archive bool     `yaml:"archive" env:"ARCHIVE"`

	Witnesses       string        `yaml:"witnesses" env:"WITNESSES"`
	WitnessInterval time.Duration `yaml:"witness_interval" env:"WITNESS_INTERVAL"`
	WitnessWait     time.Duration `yaml:"witness_wait" env:"WITNESS_WAIT"`
	SealInterval    time.Duration `yaml:"seal_interval" env:"SEAL_INTERVAL"`

	// S3, if any of it is set, takes the place of log.db.
	S3 s3.Config `yaml:"s3" envPrefix:"S3_"`

	MetricsListen string     `yaml:"metrics_listen" env:"METRICS_LISTEN"`
	Pprof         bool       `yaml:"pprof" env:"PPROF"`
	LogFormat     string     `yaml:"log_format" env:"LOG_FORMAT"`
	LogLevel      slog.Level `yaml:"log_level" env:"LOG_LEVEL"`

	// Cores is ingest.Rules.Cores, which the program sets.
	Cores int `yaml:"-"`

	// For tests and the demo.
	IdleInterval time.Duration    `yaml:"-"`
	Now          func() time.Time `yaml:"-"`
}

// NoWitnesses, as Config.Witnesses, drops the witnesses that a log has had.
const NoWitnesses = "none"

// Defaults returns the settings of a log with no config file.
func Defaults() Config {
	return Config{
		Data: "anchord-data", Listen: "127.0.0.1:8080", Archive: true, LogFormat: "text",
		WitnessInterval: time.Second, WitnessWait: 4 * time.Second, SealInterval: time.Second,
	}
}

// LoadConfig returns the defaults, overridden by the file, if path names one, and then by the environment.
func LoadConfig(path string) (Config, error) {
	config := Defaults()
	if path != "" {
		text, err := textfile.Read(path, 16<<20)
		if err != nil {
			return config, err
		}
		config.Data = ""
		if err := textfile.DecodeYAML(text, &config); err != nil {
			return config, fmt.Errorf("config file %s: %w", path, err)
		}
		for _, name := range []*string{&config.Data, &config.TLSCert, &config.TLSKey, &config.Witnesses} {
			if *name != "" && *name != NoWitnesses && !filepath.IsAbs(*name) {
				*name = filepath.Join(filepath.Dir(path), *name)
			}
		}
		config.Data = cmp.Or(config.Data, Defaults().Data)
	}
	err := env.ParseWithOptions(&config, env.Options{Prefix: "ANCHORD_"})
	return config, err
}

// Check refuses settings that cannot be meant.
func (c *Config) Check() error {
	public, err := url.Parse(c.PublicURL)
	switch {
	case c.PublicURL != "" && (err != nil || public.Host == "" || public.Scheme != "http" && public.Scheme != "https"):
		return fmt.Errorf("public_url %q is not an http or https URL", c.PublicURL)
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("tls_cert and tls_key must be given together")
	case c.Quota < 0 || c.WitnessInterval < 0 || c.WitnessWait < 0 || c.SealInterval < 0:
		return errors.New("quota, witness_interval, witness_wait and seal_interval cannot be negative")
	case c.LogFormat != "text" && c.LogFormat != "json":
		return fmt.Errorf("log_format %q is neither text nor json", c.LogFormat)
	case c.Pprof && c.MetricsListen == "":
		return errors.New("pprof is served only on metrics_listen, which is not set")
	}
	if c.OnS3() {
		if err := c.S3.Check(); err != nil {
			return err
		}
	}
	_, err = keyfile.PublicAll(c.Signers)
	return err
}

// OnS3 reports whether the log is kept in S3 and MySQL, and not in its data directory.
func (c *Config) OnS3() bool { return c.S3 != s3.Config{} }

// Logger returns the logger that the settings ask for.
func (c *Config) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
