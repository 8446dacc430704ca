// Command tessera is the benchmark's floor: Tessera on its POSIX driver behind
// HTTP. It parses, checks and proves nothing, and does not look for duplicates.
//
//	tessera DIRECTORY ADDRESS
//
// POST /add answers with the index once the body is stored, and POST /publish
// once a checkpoint covers it.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"os"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: tessera DIRECTORY ADDRESS")
	}
	log.Fatal(serve(context.Background(), os.Args[1], os.Args[2]))
}

func serve(ctx context.Context, dir, address string) error {
	key, _, err := note.GenerateKey(rand.Reader, "bench.invalid/tessera")
	if err != nil {
		return err
	}
	signer, err := note.NewSigner(key)
	if err != nil {
		return err
	}
	driver, err := posix.New(ctx, posix.Config{Path: dir})
	if err != nil {
		return err
	}
	appender, _, reader, err := tessera.NewAppender(ctx, driver, tessera.NewAppendOptions().
		WithCheckpointSigner(signer).
		WithCheckpointInterval(100*time.Millisecond). // The least that the driver allows.
		WithBatching(256, 10*time.Millisecond))
	if err != nil {
		return err
	}
	awaiter := tessera.NewPublicationAwaiter(ctx, reader.ReadCheckpoint, 5*time.Millisecond)
	handle := func(pattern string, wait func(context.Context, tessera.IndexFuture) (tessera.Index, error)) {
		http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var index tessera.Index
			body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, math.MaxUint16))
			if err == nil {
				index, err = wait(r.Context(), appender.Add(r.Context(), tessera.NewEntry(body)))
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			fmt.Fprint(w, index.Index)
		})
	}
	handle("POST /add", func(_ context.Context, stored tessera.IndexFuture) (tessera.Index, error) { return stored() })
	handle("POST /publish", func(ctx context.Context, stored tessera.IndexFuture) (tessera.Index, error) {
		index, _, err := awaiter.Await(ctx, stored)
		return index, err
	})
	http.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	return http.ListenAndServe(address, nil)
}
