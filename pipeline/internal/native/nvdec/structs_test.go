package nvdec

import (
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"gantry/internal/testenv"
)

func TestStructsMatchNVIDIAsHeaders(t *testing.T) {
	if _, err := os.Stat("/usr/include/ffnvcodec/dynlink_nvcuvid.h"); err != nil {
		testenv.Missing(t, "the package libffmpeg-nvenc-dev")
	}
	var source strings.Builder
	source.WriteString("#include <stddef.h>\n#include <ffnvcodec/dynlink_cuda.h>\n#include <ffnvcodec/dynlink_nvcuvid.h>\n")
	equal := func(expression string, value any) {
		fmt.Fprintf(&source, "_Static_assert(%s == %d, %[1]q);\n", expression, value)
	}
	for name, twin := range map[string]any{
		"CUVIDEOFORMAT": videoFormat{}, "CUVIDSOURCEDATAPACKET": sourcePacket{}, "CUVIDPARSERPARAMS": parserParameters{},
		"CUVIDPICPARAMS": pictureParameters{}, "CUVIDPARSERDISPINFO": displayInfo{}, "CUVIDDECODECAPS": capabilities{},
		"CUVIDDECODECREATEINFO": decoderParameters{}, "CUVIDPROCPARAMS": mapParameters{}, "CUVIDGETDECODESTATUS": decodeStatus{},
	} {
		goType := reflect.TypeOf(twin)
		if name != "CUVIDPICPARAMS" {
			equal("sizeof("+name+")", goType.Size())
		}
		for field := range goType.Fields() {
			if field.Name != "_" {
				equal(fmt.Sprintf("offsetof(%s, %s)", name, field.Tag.Get("c")), field.Offset)
			}
		}
	}
	for name, value := range map[string]any{
		"cudaVideoCodec_H264": H264, "cudaVideoCodec_HEVC": H265, "cudaVideoChromaFormat_420": chroma420,
		"cudaVideoCreate_PreferCUVID": preferCUVID, "CUVID_PKT_ENDOFSTREAM": packetEndOfStream,
		"CUVID_PKT_ENDOFPICTURE": packetEndOfPicture, "cuvidDecodeStatus_Error": statusError,
		"cudaVideoSurfaceFormat_NV12": 0, "cudaVideoDeinterlaceMode_Weave": 0,
	} {
		equal(name, value)
	}
	compiler := exec.Command(testenv.Program(t, "gcc"), "-fsyntax-only", "-x", "c", "-")
	compiler.Stdin = strings.NewReader(source.String())
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
