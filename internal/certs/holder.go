package certs

import (
	"os"

	"github.com/schedd-project/schedd/internal/access"
)

// HolderOf returns whom a certificate file names. It verifies nothing.
func HolderOf(path string) (access.Identity, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return access.Identity{}, err
	}
	chain, err := parseCertificates(path, text)
	if err != nil {
		return access.Identity{}, err
	}
	return identityOf(chain[0])
}
