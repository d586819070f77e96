package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/runtimes"
	"gantry/internal/librarypath"
)

const blackwell = 100 // compute capability times ten

// folderFaults are those of the installed set.
func (e *examination) folderFaults() []Fault {
	_, tensorRT := e.manifest.Library(runtimes.TensorRT)
	repair := e.installAdvice(tensorRT && e.target().CheckTensorRT() == nil)
	switch {
	case e.manifestErr != nil:
		return []Fault{{e.manifestErr.Error() + ".", repair}}
	case e.manifest.Unfinished:
		return []Fault{{"An install in " + e.dir + " was cut short.", repair}}
	case len(e.damage) > 0:
		return []Fault{{fmt.Sprintf("Files in %s are missing or damaged: %s.", e.dir, strings.Join(e.damage, ", ")), repair}}
	case e.cudaErr != nil && e.hung == nil:
		return []Fault{{
			fmt.Sprintf("Loading the driver, cuDNN and NVRTC failed: %v.", e.cudaErr),
			repair + "\nIf that does not help, install NVIDIA's driver again and restart.",
		}}
	}
	return nil
}

// misfits are libraries that load, but not for this card or driver.
func (e *examination) misfits() (faults []Fault) {
	target, dnn, major := e.target(), e.cuda.CuDNN, e.cuda.CUDAMajor
	if !e.wantsLibraries() || !dnn.OK {
		return nil
	}
	add := func(format string, values ...any) {
		if fault := (Fault{fmt.Sprintf(format, values...), e.installAdvice(false)}); !slices.Contains(faults, fault) {
			faults = append(faults, fault)
		}
	}
	if target.Driver != 0 && major > target.Driver/1000 {
		add("cuDNN is built for CUDA %d, and the driver serves only %s.", major, runtimes.FormatCUDA(target.Driver))
	}
	for _, card := range target.Cards {
		switch beforeTuring := card.Compute >= runtimes.Pascal && card.Compute < runtimes.Turing; {
		case beforeTuring && major > 12:
			add("The libraries are for CUDA %d, which does not run on %s.", major, card)
		case beforeTuring && !older(dnn.Version, 9, 11):
			add("cuDNN %s does not run on %s: the last that does is 9.10.", dnn.Version, card)
		case card.Compute >= blackwell && (older(dnn.Version, 9, 7) || older(e.cuda.NVRTC.Version, 12, 8)):
			add("%s needs cuDNN 9.7 and NVRTC 12.8, or newer.", card)
		}
	}
	return faults
}

// wantsLibraries reports whether an install would find a set for this machine.
func (e *examination) wantsLibraries() bool {
	return !e.driverTooOld() && slices.ContainsFunc(e.target().Cards, func(c runtimes.Card) bool { return c.Compute >= runtimes.Pascal })
}

// missingFaults are of the libraries that an install brings.
func (e *examination) missingFaults() []Fault {
	var lacking []string
	if !e.engine(engines.CPU).OK {
		lacking = append(lacking, runtimes.ONNXRuntime)
	}
	if e.gpuDecoderLacks(nvJPEG, "libnvjpeg") {
		lacking = append(lacking, runtimes.NVJPEG)
	}
	for _, part := range []Part{{Name: runtimes.CUDNN, Status: e.cuda.CuDNN.Status}, {Name: runtimes.NVRTC, Status: e.cuda.NVRTC.Status}} {
		if !part.OK && e.cudaErr == nil && e.wantsLibraries() {
			lacking = append(lacking, part.Name)
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return []Fault{{"Libraries are missing or do not load: " + strings.Join(lacking, ", ") + ".", e.installAdvice(false)}}
}

// gpuDecoderLacks tells a missing library from a card that has no such decoder.
func (e *examination) gpuDecoderLacks(name, library string) bool {
	return e.wantsLibraries() && slices.ContainsFunc(e.decoders, func(d Part) bool { return d.Name == name && strings.Contains(d.Reason, library) })
}

// videoFaults are of the libraries that the distribution brings.
func (e *examination) videoFaults() (faults []Fault) {
	if slices.ContainsFunc(e.decoders, func(d Part) bool { return d.Name == avcH264 && !d.OK }) {
		faults = append(faults, Fault{"Video cannot be decoded on the CPU.", "Run `sudo apt install ffmpeg`."})
	}
	if e.gpuDecoderLacks(nvdH264, "libnvcuvid") {
		faults = append(faults, Fault{
			"The driver's video decoder is not installed, so video is decoded on the CPU.",
			fmt.Sprintf("Ubuntu: `sudo apt install libnvidia-decode-%s`. Debian: `sudo apt install libnvcuvid1`. "+
				"A container needs `video` in NVIDIA_DRIVER_CAPABILITIES.", e.driverBranch()),
		})
	}
	return faults
}

// engineFaults are failures of the GPU engines that nothing else explains.
func (e *examination) engineFaults() (faults []Fault) {
	_, plugin := e.manifest.Library(runtimes.TensorRT)
	for _, engine := range e.engines {
		expected := engine.Name == engines.CUDA && e.wantsLibraries() || engine.Name == engines.TensorRT && plugin
		remedy := e.installAdvice(engine.Name == engines.TensorRT && e.target().CheckTensorRT() == nil) +
			"\nIf that does not help, look for Xid errors in `sudo dmesg`. Meanwhile the engine auto uses another."
		if expected && !engine.OK {
			faults = append(faults, Fault{fmt.Sprintf("The %s engine does not start: %s.", engine.Name, engine.Reason), remedy})
		} else if engine.Model != nil && engine.Model.SelfTest == selfTestFailed {
			faults = append(faults, Fault{fmt.Sprintf("The %s engine fails its self-test with this model.", engine.Name), remedy})
		}
	}
	return faults
}

// installAdvice has commands that can be pasted as they are.
func (e *examination) installAdvice(tensorRT bool) string {
	command, target := e.installCommand(), e.target()
	switch {
	case e.wantsLibraries():
	case e.manifest.Unfinished || len(e.damage) > 0 || e.cudaErr != nil:
		return "Run `" + command + " --for CARD`, with the name of the card."
	default:
		command, target = command+" --for cpu", runtimes.Target{}
	}
	if tensorRT {
		command += " --tensorrt"
	}
	return fmt.Sprintf("Run `%s`.\nWithout internet here, run `%s` on another machine, and add `--from FOLDER`.",
		command, target.DownloadCommand(tensorRT))
}

func (e *examination) installCommand() string {
	command := quote(e.Program) + " runtime install"
	switch {
	case writable(e.dir):
		return command
	case os.Getenv(librarypath.Variable) != "": // which sudo drops
		return "sudo " + command + " --dir " + quote(e.dir)
	}
	return "sudo " + command
}

// writable reports whether this user could fill the folder, making it if need be.
func writable(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	if os.IsNotExist(err) && dir != filepath.Dir(dir) {
		return writable(filepath.Dir(dir))
	}
	return err == nil || os.Geteuid() == 0
}

// quote makes one word for a shell.
func quote(word string) string {
	if regexp.MustCompile(`^[\w./+-]+$`).MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
