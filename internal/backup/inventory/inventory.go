// Package inventory says what a backup holds, and how two differ. It reads one record
// at a time, and is apart from package backup so that the client needs no store.
package inventory

import (
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/backup"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store"
)

// maxNames is how many names a Sample has.
const maxNames = 10

// A Kind is a sort of object.
type Kind string

// The kinds that users see. A backup also has tasks, and the answers to recent requests.
const (
	Namespace Kind = "namespace"
	Profile   Kind = "profile"
	Node      Kind = "node"
	Group     Kind = "group"
	Pod       Kind = "pod"
)

var kinds = []Kind{Namespace, Profile, Node, Group, Pod}

// A Revision is a string in JSON and YAML, as the API's are.
type Revision uint64

// MarshalText returns it in decimal.
func (r Revision) MarshalText() ([]byte, error) { return strconv.AppendUint(nil, uint64(r), 10), nil }

// An Origin says where and when a backup was taken.
type Origin struct {
	ClusterID    string    `json:"clusterId" yaml:"clusterId"`
	Revision     Revision  `json:"revision" yaml:"revision"`
	FeatureLevel uint32    `json:"featureLevel" yaml:"featureLevel"`
	SaveTime     time.Time `json:"saveTime" yaml:"saveTime"`
	Version      string    `json:"version" yaml:"version"`
}

// OriginOf checks a backup's checksum, and reads none of its records.
func OriginOf(file backup.File) (Origin, error) {
	header, snapshot, err := backup.Open(file)
	if err != nil {
		return Origin{}, err
	}
	at, err := store.SnapshotPosition(snapshot)
	return originOf(header, at), err
}

func originOf(header *storagev1.BackupHeader, at store.Position) Origin {
	return Origin{header.GetClusterId(), Revision(at.Revision), at.Level, header.GetSavedAt().AsTime().Truncate(time.Second), header.GetVersion()}
}

// A Sample counts objects, and names the first few in byte order. A pod or group is
// NAMESPACE/NAME.
type Sample struct {
	Count int      `json:"count" yaml:"count"`
	Names []string `json:"names" yaml:"names"`
}

func newSample() Sample { return Sample{Names: []string{}} }

func (s *Sample) add(name string) {
	s.Count++
	if i, _ := slices.BinarySearch(s.Names, name); i < maxNames {
		s.Names = slices.Insert(s.Names[:min(len(s.Names), maxNames-1)], i, name)
	}
}

// Contents is what a backup holds.
type Contents struct {
	Origin      `yaml:",inline"`
	Kinds       []Holding `json:"kinds" yaml:"kinds"`
	PendingPods int       `json:"pendingPods" yaml:"pendingPods"`
}

// A Holding is the objects of one kind.
type Holding struct {
	Kind   Kind `json:"kind" yaml:"kind"`
	Sample `yaml:",inline"`
}

// Inspect checks every record of a backup, in constant memory.
func Inspect(file backup.File) (c Contents, err error) {
	for _, kind := range kinds {
		c.Kinds = append(c.Kinds, Holding{kind, newSample()})
	}
	c.Origin, err = walk(file, func(o object) error {
		c.Kinds[slices.Index(kinds, o.kind)].add(o.name)
		if pod, ok := o.content.(*storagev1.Pod); ok && pod.GetNode() == "" {
			c.PendingPods++
		}
		return nil
	})
	return c, err
}

type object struct {
	kind    Kind
	name    string
	content proto.Message
	// uid is set for a pod, which is another pod if it was released and placed again.
	uid uint64
}

func walk(file backup.File, visit func(object) error) (Origin, error) {
	header, snapshot, err := backup.Open(file)
	if err != nil {
		return Origin{}, err
	}
	// Any level will do: a field of a later one is carried along unread.
	at, err := store.ReadSnapshot(snapshot, math.MaxUint32, func(records ...*storagev1.Record) error {
		for _, record := range records {
			if o := objectOf(record); o.kind != "" {
				if err := visit(o); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return originOf(header, at), err
}

func objectOf(record *storagev1.Record) object {
	switch r := record.GetObject().(type) {
	case *storagev1.Record_Namespace:
		return object{kind: Namespace, name: r.Namespace.GetName(), content: r.Namespace}
	case *storagev1.Record_Profile:
		return object{kind: Profile, name: r.Profile.GetName(), content: r.Profile}
	case *storagev1.Record_Node:
		return object{kind: Node, name: r.Node.GetName(), content: r.Node}
	case *storagev1.Record_Group:
		return object{kind: Group, name: r.Group.GetGroup().GetNamespace() + "/" + r.Group.GetGroup().GetName(), content: r.Group}
	case *storagev1.Record_Pod:
		return object{kind: Pod, name: r.Pod.GetNamespace() + "/" + r.Pod.GetName(), content: r.Pod, uid: record.GetId()}
	}
	return object{}
}
