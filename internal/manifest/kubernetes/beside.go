package kubernetes

// BesideLabel is on a workload's pod that stays out of the workload's group, and has that
// group's name. No group gives such a pod up, so `apply` finds it by this label once a
// later dump lacks it.
const BesideLabel = "schedd/beside"

// standBeside labels a bare pod, if its workload has a group. w may be nil.
func (p unfinishedPod) standBeside(w *workload) {
	if w == nil || w.out == nil {
		return
	}
	if p.out.Labels == nil {
		p.out.Labels = map[string]string{}
	}
	p.out.Labels[BesideLabel] = w.out.GetName()
}
