package snp

import (
	"os"
	"testing"
)

// FuzzParseQuote reaches the parser directly, since Verify runs it only on signed bytes.
func FuzzParseQuote(f *testing.F) {
	message, err := os.ReadFile("../samples/snp/azure-quote.msg")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(message, make([]byte, 24*32))
	f.Fuzz(func(t *testing.T, message, pcrs []byte) {
		q, p := parseQuote(message)
		if p != nil {
			return
		}
		q.checkPCRs(pcrs)
		for _, resized := range [][]byte{message[:len(message)-1], append(message, 0)} {
			if _, p := parseQuote(resized); p == nil {
				t.Errorf("%x is a quote, and so is %x", message, resized)
			}
		}
	})
}
