// Command rig records what the real SwarmKit does with random stacks and clusters. It runs
// in one process, and opens no socket. See README.md.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
)

func main() {
	seed := flag.Uint64("seed", 1, "chooses the worlds")
	worlds := flag.Int("worlds", 1000, "how many clusters to make, each with a stack")
	out := flag.String("out", "../testdata/answers.jsonl.gz", "the file to write")
	flag.Parse()
	if err := record(*seed, *worlds, *out); err != nil {
		log.Fatal(err)
	}
}

func record(seed uint64, worlds int, path string) error {
	var file bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&file, gzip.BestCompression)
	if err != nil {
		return err
	}
	services, withFullDomain, strayed := 0, 0, 0
	for number := range worlds {
		w, err := newWorld(seed, number)
		if err != nil {
			return fmt.Errorf("world %d: %w", number, err)
		}
		if err := json.NewEncoder(zipped).Encode(w); err != nil {
			return err
		}
		for _, a := range w.Answers {
			services++
			if slices.Contains(a.Tags, fullDomainTag) {
				withFullDomain++
			}
			if a.strayed {
				strayed++
			}
		}
	}
	if err := zipped.Close(); err != nil {
		return err
	}
	fmt.Printf("%d services; %d have a full domain, and %d of those were uneven when deployed at once\n", services, withFullDomain, strayed)
	return os.WriteFile(path, file.Bytes(), 0o644)
}
