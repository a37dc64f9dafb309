package history

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An entry is one change to one object, in words.
type entry struct {
	revision   uint64
	time       int64 // in milliseconds since 1970
	generation uint32
	text       texts
}

// texts are stored by their indexes. Those that change most often come first, which keeps a
// block's masks short.
type texts [textCount]string

const (
	textName = iota
	textTo
	textFrom
	textAction
	textCause
	textCaller
	textNode
	textGroup // of a pod or task
	textNamespace
	textKind
	textMessage  // of a task that has ended
	textExitCode // likewise, in decimal
	textCount
)

const (
	kindPod       = "Pod"
	kindTask      = "Task"
	kindGroup     = "Group"
	kindNode      = "Node"
	kindProfile   = "Profile"
	kindNamespace = "Namespace"
	kindCluster   = "Cluster"

	kindCertificate = "Certificate"
)

func (e *entry) message() *v1.HistoryEntry {
	t := &e.text
	var exitCode int64
	if t[textExitCode] != "" {
		exitCode, _ = strconv.ParseInt(t[textExitCode], 10, 32) // describer.ended wrote it
	}
	return &v1.HistoryEntry{
		Time: timestamppb.New(time.UnixMilli(e.time)), Revision: e.revision, Kind: t[textKind], Namespace: t[textNamespace], Name: t[textName],
		Action: t[textAction], Cause: t[textCause], Caller: t[textCaller], From: t[textFrom], To: t[textTo],
		Node: t[textNode], Generation: uint64(e.generation), Message: t[textMessage], ExitCode: int32(exitCode),
	}
}
