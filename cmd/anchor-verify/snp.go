package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, snpCommand) }

type snpFlags struct {
	roots, certs, tables, crls  []string
	policy, reportData, nonce   string
	quote, quoteSignature, pcrs string
}

func snpCommand(shared *common) *cobra.Command {
	var f snpFlags
	cmd := &cobra.Command{
		Use:   "snp FILE",
		Short: "Verify an AMD SEV-SNP report and hold it against a policy",
		Long: `Verify an AMD SEV-SNP report and hold it against a policy.

FILE ("-" for standard input) is a bare or extended report, an Azure HCL report,
cMCP's or Trustee's Azure evidence, a TRACE claim or a WCM quote. Nothing is
fetched, and without a root nothing is trusted: for real hardware give --root amd.`,
		Example: `  anchor-verify snp samples/snp/report.bin --cert samples/snp/chain.pem \
    --root samples/snp/root.pem --snp-policy samples/snp/policy.yaml --nonce 0123456789abcdef`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			verifier, err := f.verifier(shared)
			if err != nil {
				return err
			}
			want, err := f.expected(shared)
			if err != nil {
				return err
			}
			evidence, err := f.evidence(cmd, args[0])
			if err != nil {
				return err
			}
			report, _, err := verifier.Verify(evidence, want)
			if err != nil {
				return err
			}
			return shared.finish(cmd, report)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.roots, "root", nil, "pin the roots in `FILE`, or AMD's own with \"amd\" (repeatable)")
	flags.StringArrayVar(&f.certs, "cert", nil, "`FILE` with the VCEK or VLEK, or intermediates, in PEM or DER (repeatable)")
	flags.StringArrayVar(&f.tables, "cert-table", nil, "`FILE` with the host's certificate table (configfs-tsm's auxblob)")
	flags.StringArrayVar(&f.crls, "crl", nil, "`FILE` with the root's revocation list (repeatable)")
	flags.StringVar(&f.policy, "snp-policy", "", "YAML or JSON `FILE` of what the platform and guest must meet")
	flags.StringVar(&f.reportData, "report-data", "", "all 64 bytes of REPORT_DATA, in `HEX`")
	flags.StringVar(&f.nonce, "nonce", "", "your challenge in `HEX`, before any hashing or padding")
	flags.StringVar(&f.quote, "quote", "", "`FILE` with the TPM quote for an Azure HCL report")
	flags.StringVar(&f.quoteSignature, "quote-signature", "", "`FILE` with that quote's signature")
	flags.StringVar(&f.pcrs, "pcrs", "", "`FILE` with the quoted SHA-256 PCR values, end to end")
	cmd.MarkFlagsMutuallyExclusive("report-data", "nonce")
	cmd.MarkFlagsRequiredTogether("quote", "quote-signature")
	return cmd
}

// verifier adds the flags to the trust file. Their paths are made absolute, since
// the trust file's are relative to that file.
func (f *snpFlags) verifier(shared *common) (*snp.Verifier, error) {
	trust, err := shared.trust()
	if err != nil {
		return nil, err
	}
	absolute := func(path string) string {
		path, absErr := filepath.Abs(path)
		err = errors.Join(err, absErr)
		return path
	}
	for _, root := range f.roots {
		if root != verify.AMDRoots {
			root = absolute(root)
		}
		trust.SNP.Roots = append(trust.SNP.Roots, root)
	}
	for _, crl := range f.crls {
		trust.SNP.CRLs = append(trust.SNP.CRLs, absolute(crl))
	}
	if f.policy != "" {
		if trust.SNP.Policy != (verify.SNPPolicy{}) {
			return nil, errors.New("both --snp-policy and the trust file give an SNP policy; keep one")
		}
		trust.SNP.Policy.File = absolute(f.policy)
	}
	if err != nil {
		return nil, err
	}
	return trust.SNPVerifier()
}

func (f *snpFlags) expected(shared *common) (want snp.Expected, err error) {
	decode := func(text string) ([]byte, error) {
		return hex.DecodeString(strings.TrimPrefix(strings.Join(strings.Fields(text), ""), "0x"))
	}
	want.At = shared.now()
	if f.nonce != "" {
		if want.Nonce, err = decode(f.nonce); err != nil || len(want.Nonce) == 0 {
			return want, fmt.Errorf("--nonce %.140q is not bytes in hex", f.nonce)
		}
	}
	if f.reportData != "" {
		data, err := decode(f.reportData)
		if err != nil || len(data) != 64 {
			return want, errors.New("--report-data takes 128 hex digits; for a shorter challenge use --nonce")
		}
		want.ReportData = (*[64]byte)(data)
	}
	return want, nil
}

func (f *snpFlags) evidence(cmd *cobra.Command, path string) (evidence snp.Evidence, err error) {
	if f.pcrs != "" && f.quote == "" {
		return evidence, errors.New("--pcrs needs --quote and --quote-signature")
	}
	file, err := cli.Open(cmd, path)
	if err != nil {
		return evidence, err
	}
	defer file.Close()
	evidence.Data, err = io.ReadAll(io.LimitReader(file, snp.MaxSize+1))
	read := func(path string) []byte {
		data, readErr := textfile.ReadRaw(path, snp.MaxSize)
		err = errors.Join(err, readErr)
		return data
	}
	for _, path := range slices.Concat(f.certs, f.tables) {
		evidence.Endorsements = append(evidence.Endorsements, snp.File{Name: path, Data: read(path)})
	}
	if f.quote != "" {
		evidence.Quote = &snp.Quote{Message: read(f.quote), Signature: read(f.quoteSignature)}
	}
	if f.pcrs != "" {
		evidence.Quote.PCRs = read(f.pcrs)
	}
	return evidence, err
}
