package client

import (
	"fmt"
	"strings"

	"github.com/anchord/anchord/internal/textfile"
)

// ReadToken reads a bearer token from a file that holds nothing else.
func ReadToken(path string) (string, error) {
	text, err := textfile.Read(path, 16<<10)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s does not hold one token on one line", path)
	}
	return token, nil
}
