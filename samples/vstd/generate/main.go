// Command generate writes the VSTD-3 samples into the folder above this one. An
// emulator made them, and its keys are public.
package main

//go:generate go run .

import (
	"fmt"
	"log"

	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/vstd/emulator"
)

func files() samples.Files {
	device := emulator.New("sample", "gpu-0", samples.Start)
	device.Attest([]byte("sample nonce"))
	device.Run("training")
	device.Reset("power cycle")
	cut := device.Record()
	device.Run("evaluation")
	device.Anchor()
	return samples.Files{
		"receipt.json":    emulator.File(*emulator.Receipt("receipt-1", device)),
		"record.json":     emulator.File(*device.Record()),
		"record-cut.json": emulator.File(*cut),
		"anchors.jsonl":   emulator.File(device.Record().Anchors...),
		"hmac-keys.json":  emulator.KeyFile(device),
		"trust.yaml": fmt.Appendf(nil, "# Sample keys: anyone can sign with them.\nhmac_keys: hmac-keys.json\nfirmware:\n  %s:\n    digests: [%s]\n    withdrawn: [0.9.0]\n",
			emulator.FirmwareComponent, emulator.FirmwareDigest(device.FirmwareVersion)),
	}
}

func main() {
	if err := files().Write(".."); err != nil {
		log.Fatal(err)
	}
}
