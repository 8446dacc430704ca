package textfile

import (
	"fmt"
	"strings"
)

// ReadToken reads a bearer token, alone in its file. No error quotes it.
func ReadToken(path string) (string, error) {
	text, err := Read(path, 4<<10)
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(text))
	if len(words) != 1 || strings.ContainsFunc(words[0], func(r rune) bool { return r < '!' || r > '~' }) {
		return "", fmt.Errorf("%s does not hold a token: one word of printable ASCII", path)
	}
	return words[0], nil
}
