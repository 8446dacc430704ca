// Package snp verifies AMD SEV-SNP attestation reports from Milan, Genoa and
// Turin, signed by a VCEK or a VLEK, in each envelope that [Kind] lists.
//
// Make a [Verifier] from what you trust and call [Verifier.Verify]. It opens the
// envelope, builds the chain to a pinned root, checks revocation, the signature
// and that the certificate belongs to the report, and only then reads the
// report's fields. The package does no I/O and reads no clock: roots,
// certificates, CRLs and the time are all arguments.
package snp
