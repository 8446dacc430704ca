package verify

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/snp"
)

// AMDRoots, as one of [SNPTrust.Roots], stands for [snp.AMDRoots].
const AMDRoots = "amd"

// SNPTrust is the part of the trust file about SEV-SNP evidence.
type SNPTrust struct {
	// Roots are files of pinned roots, or AMDRoots.
	Roots SNPList `yaml:"roots"`
	// Certs are files of certificates to keep at hand, such as a fleet's VCEKs.
	Certs SNPList `yaml:"certs"`
	// CRLs are files of revocation lists.
	CRLs   SNPList   `yaml:"crls"`
	Policy SNPPolicy `yaml:"policy"`
	// ApprovedBundles and ApprovedCatalogs are as in [snp.Config].
	ApprovedBundles  SNPList `yaml:"approved_bundles"`
	ApprovedCatalogs SNPList `yaml:"approved_catalogs"`
}

// SNPList is a setting that takes one string or a list of them.
type SNPList []string

// UnmarshalYAML reads either form.
func (l *SNPList) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = SNPList{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

// SNPPolicy is a policy, or else the name of a file that holds one. The zero value is no policy.
type SNPPolicy struct {
	Inline *snp.Policy
	File   string
}

// UnmarshalYAML reads a file's name or the policy itself.
func (p *SNPPolicy) UnmarshalYAML(node *yaml.Node) (err error) {
	if node.ShortTag() == "!!str" && node.Value != "" {
		p.File = node.Value
		return nil
	}
	p.Inline, err = snp.PolicyFromYAML(node)
	return err
}

// SNPVerifier reads the files that the snp section names. Keep the result to
// check many reports: it remembers the chains that it has verified.
func (t *Trust) SNPVerifier() (_ *snp.Verifier, err error) {
	config := snp.Config{ApprovedBundles: t.SNP.ApprovedBundles, ApprovedCatalogs: t.SNP.ApprovedCatalogs}
	if config.Policy, err = t.snpPolicy(); err != nil {
		return nil, err
	}
	rootFiles := slices.DeleteFunc(slices.Clone(t.SNP.Roots), func(name string) bool { return name == AMDRoots })
	if config.Roots, err = t.snpFiles("root", rootFiles); err != nil {
		return nil, err
	}
	if len(rootFiles) < len(t.SNP.Roots) {
		config.Roots = append(config.Roots, snp.AMDRoots())
	}
	if config.Endorsements, err = t.snpFiles("certificate", t.SNP.Certs); err != nil {
		return nil, err
	}
	crls, err := t.snpFiles("CRL", t.SNP.CRLs)
	if err != nil {
		return nil, err
	}
	for _, file := range crls {
		if snp.Recognise(file.Data) != snp.KindCRL {
			return nil, fmt.Errorf("%s is not a CRL in PEM or DER", file.Name)
		}
	}
	config.Endorsements = append(config.Endorsements, crls...)
	return snp.NewVerifier(config)
}

func (t *Trust) snpPolicy() (*snp.Policy, error) {
	if t.SNP.Policy.Inline != nil || t.SNP.Policy.File == "" {
		return t.SNP.Policy.Inline, nil
	}
	files, err := t.snpFiles("policy", []string{t.SNP.Policy.File})
	if err != nil {
		return nil, err
	}
	policy, err := snp.ParsePolicy(files[0].Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files[0].Name, err)
	}
	return policy, nil
}

func (t *Trust) snpFiles(what string, names []string) (files []snp.File, err error) {
	for _, name := range names {
		file := snp.File{Name: t.Path(name)}
		if file.Data, err = textfile.ReadRaw(file.Name, snp.MaxSize); err != nil {
			return nil, fmt.Errorf("SNP %s: %w", what, err)
		}
		files = append(files, file)
	}
	return files, nil
}
