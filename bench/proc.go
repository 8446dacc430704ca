package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// procValue returns the value of the first "name: value" line of a file in /proc, if any.
func procValue(path, name string) string {
	text, _ := os.ReadFile(path) // A process may have ended.
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func procBytes(path, name string) float64 {
	kilobytes, _ := strconv.ParseFloat(strings.TrimSuffix(procValue(path, name), " kB"), 64)
	return kilobytes * 1024
}

// peakMemory is the most that a process has had resident, in bytes. The figure
// that wait4 gives would not do: it starts from the parent's.
func peakMemory(pid int) float64 { return procBytes(fmt.Sprintf("/proc/%d/status", pid), "VmHWM") }

// cpuTime is the user and system time of a process so far.
func cpuTime(pid int) time.Duration {
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')'):])
	return time.Duration(must(strconv.Atoi(fields[12]))+must(strconv.Atoi(fields[13]))) * 10 * time.Millisecond
}

func fileSystem(dir string) (kind string) {
	longest := 0
	for line := range strings.Lines(string(must(os.ReadFile("/proc/mounts")))) {
		mount := strings.Fields(line)
		if len(mount[1]) >= longest && strings.HasPrefix(dir+"/", strings.TrimSuffix(mount[1], "/")+"/") {
			longest, kind = len(mount[1]), mount[2]
		}
	}
	return kind
}

func machine(dir string) string {
	return fmt.Sprintf("%d cores of %s, %s of memory, %s, %s", runtime.NumCPU(), procValue("/proc/cpuinfo", "model name"),
		byteCount(procBytes("/proc/meminfo", "MemTotal")), fileSystem(dir), runtime.Version())
}
