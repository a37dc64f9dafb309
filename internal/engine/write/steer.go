package write

import (
	"slices"

	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func steerRollout(c *request.Compiler, r *v1.SteerRolloutRequest) Op {
	validate.Ref(c.Field("group"), r.GetGroup())
	action := r.GetAction()
	if action == v1.SteerRolloutRequest_ACTION_UNSPECIFIED || v1.SteerRolloutRequest_Action_name[int32(action)] == "" {
		c.Field("action").Fail("must be ACTION_PAUSE, ACTION_RESUME or ACTION_UNDO")
	}
	if r.GetVersion() < 0 || r.GetVersion() > 0 && action != v1.SteerRolloutRequest_ACTION_UNDO {
		c.Field("version").Fail("is for ACTION_UNDO alone, and counts from 1")
	}
	return newOp(func(w *Writer) (*v1.SteerRolloutResponse, error) {
		namespace, name := request.NamespaceOf(r.GetGroup()), r.GetGroup().GetName()
		g := w.state.Group(namespace, name)
		if g == nil || g.Deleting {
			return nil, request.GroupNotFound(namespace, name)
		}
		if err := checkRevision("group.revision", r.GetGroup().GetRevision(), g.EditRevision()); err != nil {
			return nil, err
		}
		response := &v1.SteerRolloutResponse{}
		switch pause := action == v1.SteerRolloutRequest_ACTION_PAUSE; {
		case action == v1.SteerRolloutRequest_ACTION_UNDO:
			version, err := versionToRestore(g, r.GetVersion())
			if err == nil {
				err = w.checkPriorityOfVersion(g, version)
			}
			if err == nil {
				_, err = w.loop.Groups.Restore(g, version, 0)
			}
			if err != nil {
				return nil, err
			}
			response.RestoredVersion = version.GetVersion()
		case pause != g.Progress.GetPaused() || !pause && g.Progress.GetStalled():
			w.tx.PutProgress(g, func(p *storagev1.Progress) { p.Paused, p.Stalled = pause, pause && p.GetStalled() })
		}
		w.loop.Run(reconcile.AnyPriority)
		response.Status = w.loop.Memory.GroupView(w.explainer, w.state.Group(namespace, name)).GetStatus()
		return response, nil
	})
}

// versionToRestore returns the earlier version with a number, or for 0 the one to go back to.
func versionToRestore(g *placement.Group, number int32) (*storagev1.Version, error) {
	refuse := func(reason v1.ErrorReason, format string, args ...any) (*storagev1.Version, error) {
		return nil, request.Refuse(reason, "version", format, args...)
	}
	at := slices.IndexFunc(g.Versions, func(v *storagev1.Version) bool { return v.GetVersion() == number })
	switch good := reconcile.LastGoodVersion(g); {
	case at >= 0:
		return g.Versions[at], nil
	case len(g.Versions) == 0:
		return refuse(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "group %q has had no other spec, so there is nothing to undo", g.Name)
	case number == g.Version():
		return refuse(v1.ErrorReason_ERROR_REASON_INVALID, "group %q has version %d now; name an earlier one", g.Name, number)
	case number != 0:
		return refuse(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "group %q keeps no version %d; its oldest is %d, and it is at %d",
			g.Name, number, g.Versions[0].GetVersion(), g.Version())
	case good != nil:
		return good, nil
	case slices.ContainsFunc(g.Versions, (*storagev1.Version).GetComplete):
		// Otherwise a second undo would bring the broken version back.
		return refuse(v1.ErrorReason_ERROR_REASON_INVALID, "group %q already has the only spec that was rolled out in full; name a version to get another", g.Name)
	default:
		return g.Versions[len(g.Versions)-1], nil
	}
}
