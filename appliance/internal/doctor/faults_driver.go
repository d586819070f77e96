package doctor

import (
	"fmt"
	"slices"
	"strings"

	"gantry/appliance/internal/runtimes"
)

// lastPascalDriver is the last branch that knows the cards before Turing.
const lastPascalDriver = 580

// driverFaults says what keeps CUDA from the cards, nearest to the hardware first.
func (e *examination) driverFaults() (faults []Fault) {
	if e.hung != nil {
		return []Fault{{
			fmt.Sprintf("The NVIDIA driver hangs: %v.", e.hung),
			"Look for Xid errors in `sudo dmesg`, and restart the machine. If it is merely slow, raise --timeout.",
		}}
	}
	for _, s := range e.host.Slots {
		if s.Driver != "nvidia" {
			faults = append(faults, e.slotFault(s))
		}
	}
	held := e.host.Module != "" && (len(e.host.Slots) == 0 || len(faults) < len(e.host.Slots))
	if held && len(e.cuda.Cards) == 0 && e.cudaErr == nil {
		faults = append(faults, e.reachFault())
	}
	for _, card := range e.cuda.Cards {
		switch {
		case !card.OK:
			faults = append(faults, Fault{
				fmt.Sprintf("%s cannot be opened: %s.", card.Name, card.Reason),
				"See in `nvidia-smi` whether another program fills it or holds it for itself, and stop that program.",
			})
		case older(card.Compute, runtimes.Pascal/10):
			faults = append(faults, Fault{
				fmt.Sprintf("%s has compute capability %s, and the GPU engines need 6.0.", card.Name, card.Compute),
				"Use the cpu engine, or fit a GTX 1060 or anything later.",
			})
		}
	}
	if e.driverTooOld() {
		faults = append(faults, Fault{"The NVIDIA driver is too old: the libraries need version 525, which serves CUDA 12.", e.driverAdvice()})
	}
	return faults
}

func (e *examination) driverTooOld() bool {
	return older(e.cuda.Driver.Version, runtimes.OldestDriver/1000) || e.cuda.Driver.Version == "" && older(e.host.Module, 525)
}

func (e *examination) slotFault(s slot) Fault {
	switch beforeTuring := s.ID < firstTuring; {
	case s.Driver == "nouveau":
		return Fault{fmt.Sprintf("The %s is run by nouveau, which has no CUDA.", s), e.driverAdvice()}
	case s.Driver != "":
		return Fault{
			fmt.Sprintf("The %s is held by the kernel's %s driver.", s, s.Driver),
			"Unless it is meant for a virtual machine, take it out of that driver's settings in /etc/modprobe.d " +
				"and the kernel's command line, and restart.",
		}
	case beforeTuring && e.host.OpenModule:
		return Fault{fmt.Sprintf("The %s is older than Turing, and NVIDIA's open kernel module does not serve it.", s), e.driverAdvice()}
	case beforeTuring && e.host.Module != "" && !older(e.host.Module, lastPascalDriver+1):
		return Fault{fmt.Sprintf("Driver %s no longer serves the %s.", e.host.Module, s), e.driverAdvice()}
	}
	fault := Fault{fmt.Sprintf("The %s has no driver.", s), e.driverAdvice()}
	if e.host.SecureBoot {
		fault.Remedy += "\nIf it is installed: Secure Boot is on and refuses an unsigned module, so enrol its key with mokutil."
	}
	return fault
}

func (e *examination) driverAdvice() string {
	beforeTuring := slices.ContainsFunc(e.host.Slots, func(s slot) bool { return s.ID < firstTuring }) ||
		slices.ContainsFunc(e.target().Cards, func(c runtimes.Card) bool { return c.Compute < runtimes.Turing })
	if beforeTuring {
		return "Install NVIDIA's driver, from 525 to 580 and not its \"open\" flavour, and restart. Later ones drop this card.\n" +
			"Ubuntu: `sudo apt install nvidia-driver-580`. Debian, from non-free: `sudo apt install nvidia-driver libcuda1 libnvcuvid1`."
	}
	return "Install NVIDIA's driver, 525 or newer, and restart.\n" +
		"Ubuntu: `sudo ubuntu-drivers install`. Debian, from non-free: `sudo apt install nvidia-driver libcuda1 libnvcuvid1`."
}

// reachFault explains a kernel module that is loaded while CUDA sees no card.
func (e *examination) reachFault() Fault {
	h, library := e.host, e.userDriver()
	switch {
	case e.locate(Part{}, "libcuda.so").Path == "":
		return Fault{
			fmt.Sprintf("The kernel has NVIDIA's driver %s, but its CUDA library does not load: %s.", h.Module, e.cuda.Driver.Reason),
			fmt.Sprintf("Ubuntu: `sudo apt install libnvidia-compute-%s`. Debian: `sudo apt install libcuda1`. "+
				"A container must be started with the GPU, as by `--gpus all`.", e.driverBranch()),
		}
	case library != "" && library != h.Module:
		return Fault{
			fmt.Sprintf("The kernel runs NVIDIA's driver %s, and its library is %s, as happens after an update.", h.Module, library),
			"Restart the machine.",
		}
	case len(h.Denied) > 0:
		fault := Fault{Problem: "This user has no permission on " + strings.Join(h.Denied, ", ") + "."}
		if fault.Remedy = "Let a group read and write them, with the module's NVreg_DeviceFileMode and NVreg_DeviceFileGID, and join it."; h.Group != "" {
			fault.Remedy = fmt.Sprintf("Run `sudo usermod -aG %s $USER` and log in again. Do the same for the service's user, gantry.", h.Group)
		}
		return fault
	case len(h.Missing) > 0:
		return Fault{
			"The driver's device files are missing: " + strings.Join(h.Missing, ", ") + ".",
			"Run `sudo nvidia-modprobe -c 0` and `sudo nvidia-modprobe -u -c 0`. A container must be started with the GPU.",
		}
	case h.Visible != nil:
		return Fault{fmt.Sprintf("CUDA sees no card, and CUDA_VISIBLE_DEVICES is %q.", *h.Visible), "Unset it, or name a card that exists."}
	}
	return Fault{
		"The driver is loaded, but CUDA sees no card" + prefixed(": ", e.cuda.Driver.Reason) + ".",
		"Look for NVRM messages in `sudo dmesg`, check the card's power cable, and restart the machine.",
	}
}

func (e *examination) driverBranch() string {
	if branch, _, _ := strings.Cut(e.host.Module, "."); branch != "" {
		return branch
	}
	return "VERSION"
}
