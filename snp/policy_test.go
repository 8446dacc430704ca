package snp_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/snp/snptest"
)

func TestPlatformPolicyBitByBit(t *testing.T) {
	names := []string{"smt_enabled", "tsme_enabled", "ecc_enabled", "rapl_disabled", "ciphertext_hiding_dram_enabled", "alias_check_complete", "iommu_write_safe", "tio_enabled"}
	random := rand.New(rand.NewPCG(3, 4))
	for range 80 {
		word, reject := random.Uint64N(256), random.IntN(2) == 0
		var require, forbid, unmet []string
		if random.IntN(4) == 0 {
			if word |= 1 << (8 + random.IntN(56)); reject {
				unmet = append(unmet, "reject_unrecognized_bits")
			}
		}
		for bit, name := range names {
			set, rule := word>>bit&1 == 1, random.IntN(10)
			switch rule {
			case 0:
				require = append(require, name)
			case 1:
				forbid = append(forbid, name)
			}
			if rule == 0 && !set || rule == 1 && set || rule > 1 && set && bit == 6 && reject {
				unmet = append(unmet, name)
			}
		}
		policy := fmt.Sprintf("{require: [%s], forbid: [%s], reject_unrecognized_bits: %t}", strings.Join(require, ","), strings.Join(forbid, ","), reject)
		out, _, _ := trusting(policy).Verify(evidence(chip().Report(snptest.Guest{PlatformInfo: word}), chip().Chain), snp.Expected{At: now})
		if (outcome(out) == "PASS") != (unmet == nil) {
			t.Fatalf("%#x under %s:\n%s", word, policy, out)
		}
		for _, name := range unmet {
			if !strings.Contains(out.Reason(), name) || !strings.Contains(out.Reason(), fmt.Sprintf("%#x ", word)) {
				t.Errorf("%#x under %s: the word or %s is not in %q", word, policy, name, out.Reason())
			}
		}
	}
}

func TestFurtherSettings(t *testing.T) {
	zeros := strings.Repeat("0", 96)
	for _, c := range []struct {
		policy, want string
		guest        snptest.Guest
	}{
		{"", "FAIL guest policy", snptest.Guest{Policy: 1 << 19}},
		{"allow_debug: true", "PASS", snptest.Guest{Policy: 1 << 19}},
		{"guest_forbid: [page_swap_disable]", "FAIL guest policy", snptest.Guest{Policy: 1 << 25}},
		{"min_tcb: {Milan: {snp: 24, microcode: 0xdb}}", "PASS", snptest.Guest{}},
		{"min_tcb: {Milan: {snp: 025}}", "FAIL tcb", snptest.Guest{}},
		{"min_tcb: {Milan: {bootloader: 5, microcode: 1}}", "FAIL tcb", snptest.Guest{}},
		{"min_tcb: {}", "UNKNOWN tcb", snptest.Guest{}},
		{"min_tcb: &floor {Milan: {tee: 1}}\nmin_launch_tcb: *floor", "PASS", snptest.Guest{}},
		{"min_launch_tcb: {Genoa: {snp: 1}}\nvmpl: 0", "FAIL vmpl", snptest.Guest{VMPL: 256}},
		{"measurements: [" + zeros + "]", "PASS", snptest.Guest{}},
		{"measurements: [" + zeros + "]", "FAIL measurement", snptest.Guest{Measurement: [48]byte{47: 1}}},
		{"{\n\t\"vmpl\": 1\n}\r\n", "PASS", snptest.Guest{VMPL: 1}},
	} {
		t.Run(c.policy, func(t *testing.T) {
			a := expect(t, c.want, trusting(c.policy), evidence(chip().Report(c.guest), chip().Chain), snp.Expected{})
			if a.MeasurementPinned != (c.want == "PASS" && strings.HasPrefix(c.policy, "measurements")) {
				t.Errorf("MeasurementPinned is %t", a.MeasurementPinned)
			}
		})
	}
}

var badPolicies = []string{
	"", "null", "[]", "# nothing\n", "{}\n---\n{}", "Require: []", "require:", "require: [SMT_ENABLED]", "require: [[smt_enabled]]", "guest_require: ['']",
	"require: [smt_enabled]\nrequire: []", "{guest_require: [rapl_dis], guest_forbid: [rapl_dis]}", "<<: {vmpl: 0}",
	"allow_debug: yes", "allow_debug: 1", "require_crl:", "vmpl: 4", "vmpl: -1", "vmpl: '0'", "vmpl: 1.0", "vmpl:",
	"min_tcb:", "min_tcb: {milan: {}}", "min_tcb: {Milan: 24}", "min_tcb: {Milan: {ucode: 1}}", "min_tcb: &a {Milan: *a}", "measurements: [abcd]",
}

func TestBadPoliciesAreErrors(t *testing.T) {
	for _, text := range badPolicies {
		if _, err := snp.ParsePolicy([]byte(text)); err == nil || !strings.Contains(err.Error(), "policy") {
			t.Errorf("%q gave error %v", text, err)
		}
	}
}

func FuzzParsePolicy(f *testing.F) {
	for _, text := range append(badPolicies, string(read("../samples/snp/policy.yaml"))) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if policy, err := snp.ParsePolicy(text); (policy == nil) == (err == nil) {
			t.Errorf("policy %v with error %v", policy, err)
		}
	})
}
