package doctor

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	nvidiaVendor = "0x10de"
	displayClass = "0x03" // which leaves out a card's own sound and USB devices
	// firstTuring is the lowest PCI device id of Turing. Those of all older generations are lower.
	firstTuring   = 0x1e00
	secureBootVar = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
)

// host is what the kernel says, which needs none of NVIDIA's libraries.
type host struct {
	Slots []slot
	// Module is the version of NVIDIA's kernel module, if that is loaded. OpenModule means its open-source flavour.
	Module     string
	OpenModule bool
	SecureBoot bool
	// Missing are the device files that CUDA needs and that are not there, and Denied those that this user cannot open.
	Missing, Denied []string
	// Group owns the first of Denied, if its members may open that.
	Group string
	// Visible is CUDA_VISIBLE_DEVICES, if that is set.
	Visible *string
}

// slot is an NVIDIA card on the PCI bus.
type slot struct {
	Address string
	ID      uint64
	// Driver is the kernel's driver that holds the card, if any.
	Driver string
	// Model is known only to NVIDIA's driver.
	Model string
}

func (s slot) String() string {
	if s.Model != "" {
		return s.Model
	}
	return "NVIDIA card at " + s.Address
}

func survey(root string) (h host) {
	read := func(path ...string) string {
		data, _ := os.ReadFile(filepath.Join(root, filepath.Join(path...))) // an absent file is a finding like any other
		return strings.TrimSpace(string(data))
	}
	const bus = "sys/bus/pci/devices"
	devices, _ := os.ReadDir(filepath.Join(root, bus))
	for _, device := range devices {
		s := slot{Address: device.Name()}
		if read(bus, s.Address, "vendor") != nvidiaVendor || !strings.HasPrefix(read(bus, s.Address, "class"), displayClass) {
			continue
		}
		s.ID, _ = strconv.ParseUint(read(bus, s.Address, "device"), 0, 16)
		if driver, err := os.Readlink(filepath.Join(root, bus, s.Address, "driver")); err == nil {
			s.Driver = filepath.Base(driver)
		}
		for line := range strings.Lines(read("proc/driver/nvidia/gpus", s.Address, "information")) {
			if model, ok := strings.CutPrefix(line, "Model:"); ok && strings.TrimSpace(model) != "Unknown" {
				s.Model = strings.TrimSpace(model)
			}
		}
		h.Slots = append(h.Slots, s)
	}
	h.Module = read("sys/module/nvidia/version")
	h.OpenModule = strings.Contains(read("proc/driver/nvidia/version"), "Open Kernel Module")
	h.SecureBoot = strings.HasSuffix(read(secureBootVar), "\x01")
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		h.Visible = &visible
	}
	h.surveyDevices(filepath.Join(root, "dev"))
	return h
}

func (h *host) surveyDevices(dir string) {
	cards, _ := filepath.Glob(filepath.Join(dir, "nvidia[0-9]*"))
	if len(cards) == 0 {
		cards = []string{filepath.Join(dir, "nvidia0")}
	}
	for _, path := range append(cards, filepath.Join(dir, "nvidiactl"), filepath.Join(dir, "nvidia-uvm")) {
		switch err := unix.Access(path, unix.R_OK|unix.W_OK); {
		case errors.Is(err, fs.ErrNotExist):
			h.Missing = append(h.Missing, path)
		case errors.Is(err, fs.ErrPermission):
			if h.Denied = append(h.Denied, path); len(h.Denied) == 1 {
				h.Group = groupWithAccess(path)
			}
		}
	}
}

func groupWithAccess(path string) string {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&0o060 != 0o060 {
		return ""
	}
	id := info.Sys().(*syscall.Stat_t).Gid
	if group, err := user.LookupGroupId(strconv.Itoa(int(id))); err == nil && id != 0 {
		return group.Name
	}
	return ""
}
