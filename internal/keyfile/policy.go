package keyfile

import (
	"fmt"

	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
)

// Policy reads a c2sp.org/tlog-policy file: the keys of logs and witnesses.
func Policy(path string) (*checkpoint.Policy, error) {
	text, err := textfile.ReadRaw(path, checkpoint.MaxPolicySize)
	if err != nil {
		return nil, err
	}
	policy, err := checkpoint.ParsePolicy(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return policy, nil
}

// LogPolicy is Policy for a file that must name a log.
func LogPolicy(path string) (*checkpoint.Policy, error) {
	policy, err := Policy(path)
	if err == nil && len(policy.Logs) == 0 {
		err = fmt.Errorf("%s: it has no log line; use the file named policy in the log's data directory", path)
	}
	if err != nil {
		return nil, fmt.Errorf("log policy: %w", err)
	}
	return policy, nil
}
