package child

import "syscall"

// dieWithParent covers the moment before the guard knows the command, and the
// guard being killed together with its parent.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
