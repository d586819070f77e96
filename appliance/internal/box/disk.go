package box

import (
	"math"
	"syscall"
)

type disk struct {
	freeBytes   int64
	usedPercent float64
}

func readDisk(dir string) *disk {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil {
		return nil
	}
	return diskOf(&stat)
}

// diskOf leaves out the blocks kept for root, as df does, so 100% is when Gantry's writes fail.
func diskOf(stat *syscall.Statfs_t) *disk {
	used := float64(stat.Blocks) - float64(stat.Bfree)
	usable := used + float64(stat.Bavail)
	if used < 0 || usable == 0 { // a file system that states no size
		return nil
	}
	return &disk{freeBytes: int64(stat.Bavail) * stat.Frsize, usedPercent: math.Round(1000*used/usable) / 10}
}
