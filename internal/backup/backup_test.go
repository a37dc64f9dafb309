package backup

import (
	"bytes"
	"crypto/sha256"
	"io"
	"strings"
	"testing"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

func sample(t *testing.T) []byte {
	var file bytes.Buffer
	err := Write(&file, &storagev1.BackupHeader{Version: "v9"}, func(w io.Writer) error {
		_, err := io.WriteString(w, "the snapshot")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestEveryByteCounts(t *testing.T) {
	file := sample(t)
	header, snapshot, err := Open(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(snapshot); err != nil || string(got) != "the snapshot" || header.Version != "v9" {
		t.Fatalf("got %v, %q, %v", header, got, err)
	}
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1
		for name, bad := range map[string][]byte{"flipped": flipped, "cut": file[:i], "extended": append(bytes.Clone(file), file[i:]...)} {
			if _, _, err := Open(bytes.NewReader(bad)); err == nil {
				t.Errorf("a backup that is %s at %d opens", name, i)
			}
		}
	}
}

func TestNewerFormatIsNotTakenForDamage(t *testing.T) {
	file := sample(t)
	file = file[:len(file)-sha256.Size]
	file[len(magic)+lengthBytes+1]++ // the value of the header's first field
	sum := sha256.Sum256(file)
	if _, _, err := Open(bytes.NewReader(append(file, sum[:]...))); err == nil || !strings.Contains(err.Error(), `has format 2 and this version reads format 1; use schedd "v9"`) {
		t.Errorf("got %v", err)
	}
}
