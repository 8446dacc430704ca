package verify

import (
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/verdict"
)

// SNP checks one piece of AMD SEV-SNP evidence under trust's snp section, as
// [snp.Verifier.Verify] describes. [snp.Recognise] tells which files belong in
// the evidence. For many reports, call [Trust.SNPVerifier] once instead.
func SNP(trust *Trust, evidence snp.Evidence, want snp.Expected) (*verdict.Report, *snp.Attestation, error) {
	verifier, err := trust.SNPVerifier()
	if err != nil {
		return nil, nil, err
	}
	return verifier.Verify(evidence, want)
}
