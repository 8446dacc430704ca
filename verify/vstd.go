package verify

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/internal/spent"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/vstd"
)

// VSTDOptions are the demands made of VSTD-3 evidence. The zero value checks a file by itself.
type VSTDOptions struct {
	// Prefix says that the evidence is a copy of a history that is still going on.
	Prefix bool
	// Anchors is the content of a provider's anchor file, which the evidence must agree with.
	Anchors []byte
	// Prior is the content of a file accepted earlier, which the evidence must extend.
	Prior []byte
	// Nonces are the verifier's own challenges, in base64 or hex. A verified attestation must answer each.
	Nonces []string
	// Spent is the path of the ledger of receipt ids and nonces. A receipt is entered only if it otherwise passes.
	Spent string
	// Claim, the id of one of a receipt's claims, makes the verdict that claim's.
	Claim string
	// Totals adds up a receipt's accounting, and fails if that counts anything twice.
	Totals bool
	// Log, unless nil, is held against every device, under the trust file's root keys and namespace.
	Log *Log
	// At is the time by which the log's history must be fresh; zero means now.
	At time.Time
}

// VSTD checks the content of a VSTD-3 receipt, continuity record or anchor file.
func VSTD(ctx context.Context, trust *Trust, content []byte, options VSTDOptions) (*verdict.Report, error) {
	if options.At.IsZero() {
		options.At = time.Now()
	}
	verifier, err := trust.vstdVerifier()
	if err == nil {
		err = options.inform(verifier)
	}
	if err != nil {
		return nil, err
	}
	report := new(verdict.Report)
	evidence, err := vstd.Parse(content)
	if err != nil {
		report.Fail("format", "%v", err)
		return report, nil
	}
	if evidence.Receipt == nil && (options.Claim != "" || options.Totals) {
		return nil, fmt.Errorf("only a receipt has claims and totals, and this is the wrong kind of file: %s", evidence.Kind)
	}
	var challenged map[vstd.Nonce]bool
	if evidence.Receipt != nil {
		challenged = evidence.Receipt.Nonces()
	}
	for _, text := range options.Nonces {
		nonce, err := readNonce(text, challenged)
		if err != nil {
			return nil, err
		}
		verifier.Nonces = append(verifier.Nonces, nonce)
	}

	v := vstdReport{report, options, verifier, evidence, verifier.Verify(evidence)}
	if err := v.addRules(); err != nil {
		return nil, err
	}
	v.holdAgainstLog(ctx, trust)
	if err := v.spend(); err != nil {
		return nil, err
	}
	v.addClaims()
	v.addLimits()
	return report, nil
}

// inform gives the verifier what is known from outside the evidence.
func (o VSTDOptions) inform(verifier *vstd.Verifier) (err error) {
	verifier.Prefix = o.Prefix
	if o.Prior != nil {
		if verifier.Prior, err = vstd.Parse(o.Prior); err != nil {
			return fmt.Errorf("the copy accepted earlier: %w", err)
		}
	}
	switch file, err := vstd.Parse(o.Anchors); {
	case errors.Is(err, vstd.ErrEmpty): // None given, or the provider has seen nothing yet.
	case err != nil:
		return fmt.Errorf("the provider's anchors: %w", err)
	case file.Kind != vstd.AnchorFile:
		return fmt.Errorf("the provider's anchors: the file is a %s", file.Kind)
	default:
		verifier.Anchors = file.Anchors
	}
	return nil
}

// readNonce takes the reading of text that the receipt uses, since hex digits are often valid base64 too.
func readNonce(text string, challenged map[vstd.Nonce]bool) (vstd.Nonce, error) {
	var readings []vstd.Nonce
	bare := strings.TrimRight(strings.TrimSpace(text), "=")
	for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString} {
		if raw, err := decode(bare); err == nil && len(raw) > 0 {
			readings = append(readings, vstd.Nonce(raw))
		}
	}
	if len(readings) == 0 {
		return "", fmt.Errorf("the nonce %.100q is neither base64 nor hex", text)
	}
	return readings[max(0, slices.IndexFunc(readings, func(n vstd.Nonce) bool { return challenged[n] }))], nil
}

// spend enters a receipt that has passed in the ledger, and fails it if it is there already.
func (v vstdReport) spend() error {
	receipt := v.evidence.Receipt
	if v.options.Spent == "" || receipt == nil || v.Verdict() != verdict.Pass {
		return nil
	}
	const name = "single use"
	first, err := spent.Spend(v.options.Spent, "vstd-receipt", receipt.ID)
	if err != nil {
		return err
	}
	if !first {
		v.Fail(name, "replay: a receipt with the id %.100q was accepted before", receipt.ID)
		return nil
	}
	fresh, own := 0, setOfNonces(v.verifier.Nonces)
	nonces := make([]string, len(v.result.Answers))
	for i, answer := range v.result.Answers {
		nonces[i] = string(answer.Nonce)
	}
	firsts, err := spent.SpendAll(v.options.Spent, "vstd-nonce", nonces)
	if err != nil {
		return err
	}
	for i, answer := range v.result.Answers {
		if firsts[i] {
			fresh++
		} else if own[answer.Nonce] {
			v.Fail(name, "replay: an answer to the nonce %s was accepted before", answer.Nonce)
		}
	}
	// A device repeats its old attestations in each receipt, so one new nonce is enough.
	switch {
	case fresh == 0 && len(v.result.Answers) > 0:
		v.Fail(name, "replay: every verified attestation was accepted before, in another receipt")
	case fresh == 0 && len(receipt.Attestations) > 0:
		v.Unknown(name, "the receipt's id is new, but none of its attestations is verified")
	case v.Verdict() == verdict.Pass:
		v.Pass(name, "the receipt's id and %s are new, and now spent", counted(fresh, "nonce"))
	}
	return nil
}

func setOfNonces(nonces []vstd.Nonce) map[vstd.Nonce]bool {
	set := make(map[vstd.Nonce]bool, len(nonces))
	for _, nonce := range nonces {
		set[nonce] = true
	}
	return set
}
