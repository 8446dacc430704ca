package verify

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/verify/audit"
)

// LogTrust is the part of the trust file about the log.
type LogTrust struct {
	Policy         string `yaml:"policy"`  // A c2sp.org/tlog-policy file.
	URL            string `yaml:"url"`     // By default, the policy's.
	History        string `yaml:"history"` // A saved history, to use in place of the URL.
	MaxAge         Limit  `yaml:"max_age"`
	MaxDelay       Limit  `yaml:"max_delay"`
	AuditTokenFile string `yaml:"audit_token_file"`
	AuditState     string `yaml:"audit_state"` // The directory of an audit or a monitor.
}

// OpenLog returns the log that the trust file names, with each setting of
// override, whose paths are relative to the working directory, in place of the
// file's. It returns nil, which is a valid *Log, if neither names a log.
func (t *Trust) OpenLog(override LogTrust) (*Log, error) {
	settings := LogTrust{
		Policy:         cmp.Or(override.Policy, t.Path(t.Log.Policy)),
		URL:            cmp.Or(override.URL, t.Log.URL),
		History:        override.History,
		MaxAge:         cmp.Or(override.MaxAge, t.Log.MaxAge),
		MaxDelay:       cmp.Or(override.MaxDelay, t.Log.MaxDelay),
		AuditTokenFile: cmp.Or(override.AuditTokenFile, t.Path(t.Log.AuditTokenFile)),
		AuditState:     cmp.Or(override.AuditState, t.Path(t.Log.AuditState)),
	}
	if override.URL == "" && override.History == "" {
		settings.History = t.Path(t.Log.History)
	}
	if settings.Policy == "" {
		if settings.URL+settings.History+settings.AuditTokenFile+settings.AuditState != "" {
			return nil, errors.New("a log is believed only under its policy: give --log-policy FILE, or log.policy in the trust file")
		}
		return nil, nil
	}
	log := &Log{MaxAge: settings.MaxAge, MaxDelay: settings.MaxDelay, Ignored: t.IgnoredKeys}
	return log, log.open(settings)
}

func (l *Log) open(settings LogTrust) (err error) {
	if l.Policy, err = LoadPolicy(settings.Policy); err != nil {
		return err
	}
	if settings.AuditState != "" {
		if l.Audit, err = audit.ReadState(settings.AuditState, l.Policy); err != nil {
			return fmt.Errorf("audit state: %w", err)
		}
	}
	if settings.History != "" {
		l.Histories, err = LoadHistories(settings.History)
		return err
	}
	for _, log := range l.Policy.Logs {
		settings.URL = cmp.Or(settings.URL, log.URL)
	}
	if settings.URL == "" {
		return nil
	}
	if l.Client, err = client.New(settings.URL); err != nil {
		return err
	}
	l.Client.Policy, l.Client.Patience = l.Policy, 3*time.Second
	if settings.AuditTokenFile != "" {
		l.Client.AuditToken, err = textfile.ReadToken(settings.AuditTokenFile)
	}
	return err
}

// LoadPolicy reads a c2sp.org/tlog-policy file that names at least one log.
func LoadPolicy(path string) (*checkpoint.Policy, error) { return keyfile.LogPolicy(path) }

// A Limit is a duration that can be turned off. Zero stands for its default.
// It is also a command-line flag.
type Limit time.Duration

// Off is no limit.
const Off Limit = -1

// Or returns the limit, fallback if it is not set, or zero if it is off.
func (l Limit) Or(fallback time.Duration) time.Duration {
	return max(cmp.Or(time.Duration(l), fallback), 0)
}

// Set reads "off", or a duration such as 90s or 24h.
func (l *Limit) Set(text string) error {
	duration, err := time.ParseDuration(text)
	switch {
	case text == "off":
		*l = Off
	case err != nil || duration < 0:
		return fmt.Errorf("%.40q is neither a duration, such as 90s, 10m or 24h, nor off", text)
	default:
		*l = Limit(max(duration, 1))
	}
	return nil
}

// UnmarshalText is Set, for the trust file.
func (l *Limit) UnmarshalText(text []byte) error { return l.Set(string(text)) }

// Type names the flag's value in help.
func (l *Limit) Type() string { return "DURATION" }

func (l *Limit) String() string { return "" }
