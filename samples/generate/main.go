// Command generate writes the sample evidence into the current folder.
package main

import (
	"log"
	"maps"

	"github.com/anchord/anchord/samples"
)

func main() {
	files := samples.CheckedIn()
	maps.Copy(files, samples.NewAttempt("release", samples.Start).Case())
	if err := files.Write("."); err != nil {
		log.Fatal(err)
	}
}
