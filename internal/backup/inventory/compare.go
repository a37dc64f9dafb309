package inventory

import (
	"encoding/binary"
	"hash/maphash"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/backup"
)

// An Index has the name of each object of a backup, and a hash of the rest.
type Index struct {
	Origin
	seed   maphash.Seed
	hashes map[Kind]map[string]uint64
}

// NewIndex checks every record of a backup.
func NewIndex(file backup.File) (*Index, error) {
	x := &Index{seed: maphash.MakeSeed(), hashes: map[Kind]map[string]uint64{}}
	for _, kind := range kinds {
		x.hashes[kind] = map[string]uint64{}
	}
	var err error
	x.Origin, err = walk(file, func(o object) (err error) {
		x.hashes[o.kind][o.name], err = x.hash(o)
		return err
	})
	return x, err
}

func (x *Index) hash(o object) (uint64, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(binary.BigEndian.AppendUint64(nil, o.uid), o.content)
	return maphash.Bytes(x.seed, encoded), err
}

// A Difference is what restoring a backup would do to the objects of one kind.
type Difference struct {
	Kind      Kind   `json:"kind" yaml:"kind"`
	Added     Sample `json:"added" yaml:"added"`
	Changed   Sample `json:"changed" yaml:"changed"`
	Removed   Sample `json:"removed" yaml:"removed"`
	Unchanged int    `json:"unchanged" yaml:"unchanged"`
}

// Compare says what would change if the indexed backup took the place of present. An
// object that was edited and edited back is unchanged. It uses the index up.
func (x *Index) Compare(present backup.File) (Origin, []Difference, error) {
	var differences []Difference
	for _, kind := range kinds {
		differences = append(differences, Difference{Kind: kind, Added: newSample(), Changed: newSample(), Removed: newSample()})
	}
	origin, err := walk(present, func(o object) error {
		d := &differences[slices.Index(kinds, o.kind)]
		saved, kept := x.hashes[o.kind][o.name]
		if !kept {
			d.Removed.add(o.name)
			return nil
		}
		delete(x.hashes[o.kind], o.name)
		now, err := x.hash(o)
		if now == saved {
			d.Unchanged++
		} else {
			d.Changed.add(o.name)
		}
		return err
	})
	for i, kind := range kinds {
		for name := range x.hashes[kind] {
			differences[i].Added.add(name)
		}
	}
	return origin, differences, err
}
