package store

import (
	"bytes"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// The fields of a Record, and of its Pod, that most pods have and no others.
const (
	recordID, recordRevision, recordPod               = 1, 2, 7
	podNamespace, podName, podSpec, podNode, podGroup = 1, 2, 3, 5, 8
	podGeneration, podCreated, podPlaced              = 16, 17, 18
)

// plainPods decodes the records of pods that use only the common fields. Replicas
// follow each other in the file, so it shares what one repeats of the one before.
// Protobuf would copy it, and that garbage costs a restart more than the decoding. With the
// library alone, a restart with 2,000,000 pods takes a fifth longer, and misses its target in
// the benchmark's `large` row. A new field needs nothing here: its pods go to the library.
type plainPods struct {
	namespace, group string
	spec             []byte
}

// decode fills a record that holds an empty pod. If it reports false, the record
// is spoilt, and the general decoder must judge the bytes.
func (d *plainPods) decode(wire []byte, r *storagev1.Record) bool {
	hasPod := false
	for len(wire) > 0 {
		number, kind, tag := protowire.ConsumeTag(wire)
		if tag < 0 {
			return false
		}
		var length int
		switch {
		case number == recordID && kind == protowire.VarintType:
			r.Id, length = protowire.ConsumeVarint(wire[tag:])
		case number == recordRevision && kind == protowire.VarintType:
			r.Revision, length = protowire.ConsumeVarint(wire[tag:])
		case number == recordPod && kind == protowire.BytesType:
			var pod []byte
			if pod, length = protowire.ConsumeBytes(wire[tag:]); !d.decodePod(pod, r.GetPod()) {
				return false
			}
			hasPod = true
		}
		if length <= 0 {
			return false
		}
		wire = wire[tag+length:]
	}
	return hasPod
}

func (d *plainPods) decodePod(wire []byte, p *storagev1.Pod) bool {
	for len(wire) > 0 {
		number, kind, tag := protowire.ConsumeTag(wire)
		if tag >= 0 && kind == protowire.VarintType {
			value, length := protowire.ConsumeVarint(wire[tag:])
			if length < 0 || !setNumber(p, number, uint32(value)) {
				return false
			}
			wire = wire[tag+length:]
			continue
		}
		if tag < 0 || kind != protowire.BytesType {
			return false
		}
		value, length := protowire.ConsumeBytes(wire[tag:])
		// A backup comes from outside, and a text that is not UTF-8 could never be encoded again.
		if length < 0 || number != podSpec && !utf8.Valid(value) {
			return false
		}
		switch number {
		case podNamespace:
			p.Namespace = reuse(&d.namespace, value)
		case podName:
			p.Name = string(value)
		case podSpec:
			if !bytes.Equal(d.spec, value) {
				d.spec = bytes.Clone(value)
			}
			p.Spec = d.spec
		case podNode:
			p.Node = string(value)
		case podGroup:
			p.Group = reuse(&d.group, value)
		default:
			return false
		}
		wire = wire[tag+length:]
	}
	return true
}

func setNumber(p *storagev1.Pod, field protowire.Number, value uint32) (known bool) {
	switch field {
	case podGeneration:
		p.Generation = value
	case podCreated:
		p.Created = value
	case podPlaced:
		p.Placed = value
	default:
		return false
	}
	return true
}

func reuse(last *string, text []byte) string {
	if *last != string(text) {
		*last = string(text)
	}
	return *last
}
