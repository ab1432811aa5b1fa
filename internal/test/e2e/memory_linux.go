package e2e

import (
	"fmt"
	"os"
	"strings"
)

// PeakMemory is the most that the process has had resident, in bytes. It is known only while the process runs.
func (p *Process) PeakMemory() (peak int64, running bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, figure, _ := strings.Cut(string(status), "VmHWM:")
	_, err := fmt.Sscan(figure, &peak)
	return peak << 10, err == nil
}
