package engine

import (
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Alarms returns what in the state needs an operator's attention.
func Alarms(control *storagev1.Control) []*v1.Alarm {
	if !control.GetBraked() {
		return nil
	}
	return []*v1.Alarm{{
		Kind: v1.Alarm_KIND_NODES_SILENT,
		Message: "most nodes went silent at once, so no pod is being moved; " +
			"this ends when half are back, or run `schedctl cluster resume` if they are really gone",
	}}
}
