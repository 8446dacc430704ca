// Command generate writes the sample evidence into the current folder.
package main

import (
	"log"

	"github.com/anchord/anchord/samples"
)

func main() {
	if err := samples.CheckedIn().Write("."); err != nil {
		log.Fatal(err)
	}
}
