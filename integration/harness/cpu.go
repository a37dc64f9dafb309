//go:build unix

package harness

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
)

// CPUTime returns the processor time that the running member has used, to 10 ms.
// It skips the test on anything but Linux.
func (m *Member) CPUTime() time.Duration {
	m.tb.Helper()
	if runtime.GOOS != "linux" {
		m.tb.Skip("reading another process's CPU time needs Linux")
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", m.process.Process.Pid))
	if err != nil {
		m.tb.Fatal(err)
	}
	// The command's name ends field 2, and utime and stime are fields 14 and 15.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system int64
	if _, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system); err != nil {
		m.tb.Fatal(err)
	}
	return time.Duration(user+system) * 10 * time.Millisecond
}
