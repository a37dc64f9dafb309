package kubernetes

// BesideLabel is on a workload's pod that stays out of the workload's group, and has that
// group's name. No group gives such a pod up, so `apply` finds it by this label once a
// later dump lacks it.
const BesideLabel = "schedd/beside"

// labelBeside labels a bare pod, if its workload has a group. w may be nil.
func (p *knownPod) labelBeside(w *workload) {
	if w != nil && w.out != nil {
		spec := p.ownSpec()
		if spec.Labels == nil {
			spec.Labels = map[string]string{}
		}
		spec.Labels[BesideLabel] = w.out.GetName()
	}
}
