package harness

import "golang.org/x/sys/unix"

// LimitFileSize makes the running member's writes fail beyond this offset in any
// file. That stands in for a full disk, and needs neither root nor a mount.
func (m *Member) LimitFileSize(bytes uint64) {
	m.tb.Helper()
	var limit unix.Rlimit
	err := unix.Prlimit(m.process.Process.Pid, unix.RLIMIT_FSIZE, nil, &limit)
	if err == nil {
		limit.Cur = min(bytes, limit.Max)
		err = unix.Prlimit(m.process.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil)
	}
	if err != nil {
		m.tb.Fatalf("limit the files of member %s: %v", m.Name, err)
	}
}

// LiftFileSizeLimit undoes LimitFileSize, as a restart does.
func (m *Member) LiftFileSizeLimit() {
	m.tb.Helper()
	m.LimitFileSize(unix.RLIM_INFINITY)
}
