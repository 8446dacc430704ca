package checkpoint_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	fnote "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/witness/witnesstest"
)

const origin = "example.com/log"

// cosigner returns the key of witness "a", or with "a2" the ML-DSA key of the same witness.
func cosigner(name string) checkpoint.Cosigner {
	algorithm := checkpoint.Ed25519Cosignature
	if len(name) > 1 {
		algorithm = checkpoint.MLDSA44
	}
	return must.Get(checkpoint.NewCosigner("example.org/"+name[:1], algorithm, sha256.Sum256([]byte(name))))
}

func policyText(rules string) string {
	text := "log " + witnesstest.NewLog(origin).VKey + " https://example.com/log/\n"
	for _, name := range strings.Fields("a a2 b c d e") {
		text += fmt.Sprintf("witness %s %s\n", name, cosigner(name).Key)
	}
	return text + strings.ReplaceAll(rules, "; ", "\n") + "\n"
}

func policy(rules string) *checkpoint.Policy {
	return must.Get(checkpoint.ParsePolicy([]byte(policyText(rules))))
}

// cosigned returns a checkpoint with cosignatures given as "a@100 b@200".
func cosigned(cosignatures string) []byte {
	n := must.Get(checkpoint.ParseUnverified(witnesstest.NewLog(origin).Signed(7)))
	for field := range strings.FieldsSeq(cosignatures) {
		name, at, _ := strings.Cut(field, "@")
		n.Signatures = append(n.Signatures, must.Get(cosigner(name).Cosign(n, time.Unix(int64(must.Get(checkpoint.ParseSize(at))), 0))))
	}
	return n.Marshal()
}

func TestQuorumAndWitnessedTime(t *testing.T) {
	const twoOfThree, nested, short = "group q 2 a b c; quorum q", "group x any a b; group y 2 c d e; group q all x y; quorum q", -1
	for _, c := range []struct {
		name, rules, cosignatures string
		at                        int64
	}{
		{"two of three", twoOfThree, "a@10 c@30", 10},
		{"the slowest clock is not needed", twoOfThree, "a@10 b@20 c@30", 20},
		{"one of three", twoOfThree, "a@10", short},
		{"a repeated cosignature", twoOfThree, "a@10 a@10 a@20", short},
		{"a witness outside the quorum", twoOfThree, "a@10 d@10", short},
		{"two algorithms count once", "group q 2 a a2 b; quorum q", "a@10 a2@10", short},
		{"also from a group", "group x any a2; group q 2 a x b; quorum q", "a@10 a2@10", short},
		{"either algorithm counts", "group q 2 a a2 b; quorum q", "a2@10 b@20", 10},
		{"all can demand both", "group q all a a2; quorum q", "a@10", short},
		{"and get both", "group q all a a2; quorum q", "a@10 a2@20", 10},
		{"nested", nested, "a@5 b@50 c@10 d@20 e@30", 20},
		{"nested, one side short", nested, "a@5 b@50 c@10", short},
		{"a lone witness", "quorum b", "b@7", 7},
		{"within the skew", twoOfThree, "a@1030 b@1030", 1030},
		{"in the future", twoOfThree, "a@10 b@1031", short},
		{"one fast clock spoils nothing", twoOfThree, "a@10 b@20 c@4611686018427387903", 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			v, err := policy(c.rules).VerifyAt(cosigned(c.cosignatures), time.Unix(1000, 0))
			if c.at == short && (!errors.Is(err, checkpoint.ErrNoQuorum) || !v.WitnessedAt.IsZero()) ||
				c.at != short && (err != nil || v.WitnessedAt.Unix() != c.at) || v.Size != 7 {
				t.Errorf("size %d witnessed at %v, %v; want %d", v.Size, v.WitnessedAt, err, c.at)
			}
		})
	}
	if v, err := policy("quorum none").Verify(cosigned("a@10")); err != nil || !v.WitnessedAt.IsZero() || len(v.Cosignatures) != 1 {
		t.Errorf("under quorum none: %+v, %v", v, err)
	}
}

func TestOnlyTheLogsSignatureWillDo(t *testing.T) {
	log, other := witnesstest.NewLog(origin), witnesstest.NewLog("example.com/other")
	p := must.Get(checkpoint.ParsePolicy([]byte("log " + other.VKey + "\n" + policyText("quorum none"))))
	onlyWitness := must.Get(checkpoint.ParseUnverified(cosigned("a@1")))
	onlyWitness.Signatures = onlyWitness.Signatures[1:]
	falseRepeat := must.Get(checkpoint.ParseUnverified(log.Signed(7)))
	falseRepeat.Signatures = append(falseRepeat.Signatures, must.Get(checkpoint.ParseUnverified(log.Signed(8))).Signatures...)
	for name, c := range map[string]struct {
		signed []byte
		want   error
	}{
		"either listed log":        {other.Signed(1), nil},
		"with an unknown signer":   {log.Signed(1, witnesstest.NewLog("stranger").Signer), nil},
		"with an extension line":   {log.Sign(string(log.Checkpoint(1).Marshal()) + "more\n"), nil},
		"an unlisted log":          {witnesstest.NewLog("stranger").Signed(1), checkpoint.ErrOrigin},
		"another listed log's key": {other.Sign(string(log.Checkpoint(1).Marshal())), checkpoint.ErrSignature},
		"only a witness":           {onlyWitness.Marshal(), checkpoint.ErrSignature},
		"a false repeat":           {falseRepeat.Marshal(), checkpoint.ErrSignature},
		"an empty tree with a root": {
			log.Sign(fmt.Sprintf("%s\n0\n%s\n", origin, log.Checkpoint(1).Root)), checkpoint.ErrMalformed,
		},
	} {
		if _, err := p.Verify(c.signed); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
}

func TestEveryByteCounts(t *testing.T) {
	p, signed := policy("group q all a2 b; quorum q"), cosigned("a2@10 b@10")
	must.Get(p.Verify(signed))
	for i := range signed {
		if i > 400 && i < len(signed)-200 && i%61 != 0 {
			continue // The middle of the long signature.
		}
		damaged := bytes.Clone(signed)
		damaged[i] ^= 1 << (i % 8)
		if _, err := p.Verify(damaged); err == nil {
			t.Errorf("verified with byte %d changed", i)
		}
	}
}

func TestCosignaturesAgreeWithAnotherImplementation(t *testing.T) {
	log := witnesstest.NewLog(origin)
	for _, name := range []string{"a", "a2"} {
		verifier := must.Get(fnote.NewVerifierForCosignatureV1(cosigner(name).Key.String()))
		if _, err := note.Open(cosigned(name+"@10"), note.VerifierList(verifier)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	edSecret, edPublic, _ := note.GenerateKey(rand.Reader, "example.org/ed")
	pqSecret, pqPublic, _ := fnote.GenerateMLDSAKey("example.org/pq")
	p := must.Get(checkpoint.ParsePolicy(fmt.Appendf(nil, "log %s\nwitness ed %s\nwitness pq %s\ngroup q 2 ed pq\nquorum q", log.VKey, edPublic, pqPublic)))
	signed := log.Signed(300, must.Get(fnote.NewSignerForCosignatureV1(edSecret)), must.Get(fnote.NewSignerForCosignatureV1(pqSecret)))
	if _, err := p.VerifyAt(signed, time.Now()); err != nil {
		t.Error(err)
	}
}

func TestECDSALog(t *testing.T) {
	private := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := must.Get(x509.MarshalPKIXPublicKey(private.Public()))
	id := sha256.Sum256(der)
	vkey := fmt.Sprintf("%s+%x+%s", origin, id[:4], base64.StdEncoding.EncodeToString(append([]byte{2}, der...)))
	text := witnesstest.NewLog(origin).Checkpoint(3).Marshal()
	digest := sha256.Sum256(text)
	signature := slices.Concat(id[:4], must.Get(ecdsa.SignASN1(rand.Reader, private, digest[:])))
	signed := fmt.Appendf(text, "\n— %s %s\n", origin, base64.StdEncoding.EncodeToString(signature))
	must.Get(note.Open(signed, note.VerifierList(must.Get(fnote.NewVerifier(vkey)))))

	p := must.Get((*checkpoint.Policy)(nil).WithLog(vkey, ""))
	must.Get(p.Verify(signed))
	if _, err := p.Verify(bytes.Replace(signed, []byte("\n3\n"), []byte("\n4\n"), 1)); !errors.Is(err, checkpoint.ErrSignature) {
		t.Errorf("with another size: %v", err)
	}
}

func BenchmarkVerify(b *testing.B) {
	p, signed := policy("group q 2 a b c; quorum q"), cosigned("a@10 b@10")
	for b.Loop() {
		must.Get(p.Verify(signed))
	}
}
