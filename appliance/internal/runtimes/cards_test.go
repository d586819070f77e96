package runtimes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testenv"
)

func TestCardNames(t *testing.T) {
	for compute, names := range map[int][]string{
		35: {"GT 730", "Tesla K80"},
		50: {"GTX 970", "Quadro M2000", "GeForce GTX TITAN X", "K2200"},
		60: {"Tesla P100-PCIE-16GB"},
		61: {"gtx1060", " GTX 1060 ", "NVIDIA GeForce GTX 1060 6GB", "gtx-1080-ti", "1060", "GT 1030", "Pascal", "Quadro P2200",
			"P620", "Tesla P4", "TITAN Xp", "TITAN X (Pascal)", "sm_61", "6.1", "geforcegtx1070"},
		70:  {"Tesla V100-SXM2-32GB", "titanv", "volta"},
		75:  {"t4", "Tesla T4", "GTX 1660 SUPER", "gtx1650", "RTX 2080 Ti", "Quadro RTX 4000", "RTX 5000", "NVIDIA T1000 8GB", "TITAN RTX"},
		80:  {"NVIDIA A100-SXM4-80GB", "a30"},
		86:  {"rtx3060", "NVIDIA GeForce RTX 3050 Laptop GPU", "a2000", "NVIDIA RTX A2000 12GB", "rtxa4500", "A10G", "a2", "ampere", "RTX 2050", "8.6"},
		89:  {"rtx4090", "NVIDIA RTX 4000 SFF Ada Generation", "rtx2000ada", "L4", "L40S", "Ada Lovelace"},
		90:  {"NVIDIA H100 80GB HBM3", "h200"},
		100: {"B200", "10.0"},
		120: {"RTX 5060 Ti", "NVIDIA RTX PRO 6000 Blackwell Workstation Edition", "rtxpro4000", "sm120", "12.0"},
	} {
		for _, name := range names {
			if target, err := ParseTarget(name); err != nil || target.Cards[0].Compute != compute {
				t.Errorf("%q is %v, %v; want compute %d", name, target.Cards, err, compute)
			}
		}
	}
	for _, name := range []string{"", "gtx", "gtx106", "gtx10600", "Radeon RX 580", "rtx9999", "Jetson Orin", "9.9"} {
		_, err := ParseTarget(name)
		mentions(t, fmt.Sprint(err), "unknown card", "pascal", "rtx3050")
	}
}

func TestEveryListedChoiceIsUnderstood(t *testing.T) {
	for word := range strings.FieldsSeq(strings.NewReplacer(",", "", " to ", " ", "no card", "").Replace(cardChoices)) {
		if target, err := ParseTarget(word); err != nil || (len(target.Cards) == 0) != (word == "cpu") {
			t.Errorf("%s: %v, %v", word, target, err)
		}
	}
}

func TestDriverVersions(t *testing.T) {
	for version, want := range map[string]int{"580.65.06": 13000, "R595": 13000, "575": 12090, "535.183.01": 12020, "470": 0, "12.4": 0, "": 0} {
		if got, err := ParseDriver(version); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q: %d, %v; want %d", version, got, err, want)
		}
	}
}

func TestTheSetFitsCardAndDriver(t *testing.T) {
	for _, c := range []struct {
		computes []int
		driver   int
		tensorRT bool
		want     string
	}{
		{[]int{61}, 13000, false, "[12]"}, {[]int{70}, 13000, false, "[12]"}, {[]int{75}, 13010, false, "[13 12]"},
		{[]int{86}, 12090, true, "[12]"}, {[]int{120}, 0, true, "[12 13]"}, {[]int{89, 61}, 13000, true, "[12]"},
		{[]int{35, 86}, 13000, false, "[13 12]"}, {nil, 0, false, "[0]"},
		{[]int{52}, 12020, false, "--for cpu"}, {[]int{61}, 11040, false, "serves CUDA 11.4"},
		{[]int{75}, 13000, true, "leave out --tensorrt"}, {[]int{90}, 13000, true, "leave out --tensorrt"},
		{nil, 0, true, "leave out --tensorrt"}, {[]int{86}, 12020, true, "needs driver 575"},
	} {
		target := Target{Driver: c.driver}
		for _, compute := range c.computes {
			target.Cards = append(target.Cards, Card{"card", compute})
		}
		sets, err := published().fitting(target, c.tensorRT)
		var majors []int
		for _, s := range sets {
			majors = append(majors, s.cuda)
		}
		if got := fmt.Sprint(majors, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// Were the NVRTC of `make test` another build, it would stand in the way of an install in the source tree.
func TestTheSetUpScriptPinsTheSameWheels(t *testing.T) {
	compiler := cuda12().wheels[slices.IndexFunc(cuda12().wheels, func(w wheel) bool { return w.title == NVRTC })]
	for name, w := range map[string]wheel{"onnxruntime": onnxRuntimeWheel(), "nvrtc": compiler} {
		data, err := os.ReadFile(filepath.Join(testenv.Root(), "appliance/packaging", name+"-requirements.txt"))
		if err != nil {
			t.Fatal(err)
		}
		mentions(t, string(data), "=="+w.version(), w.hash)
	}
}
