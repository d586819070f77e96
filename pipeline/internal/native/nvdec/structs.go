package nvdec

// These mirror nvcuvid.h and cuviddec.h on 64-bit Linux. Each tag names the C member, for the test that checks its offset.

// Codec is a cudaVideoCodec.
type Codec int32

// The codecs.
const (
	H264 Codec = 4
	H265 Codec = 8
)

const (
	chroma420          = 1
	preferCUVID        = 4 // the dedicated engines
	packetEndOfStream  = 1
	packetEndOfPicture = 8
	fullRangeBit       = 1 << 3
	statusError        = 8 // and above
)

// videoFormat is CUVIDEOFORMAT.
type videoFormat struct {
	_           [3]uint32
	progressive uint8     `c:"progressive_sequence"`
	extraBits   [2]uint8  `c:"bit_depth_luma_minus8"`
	surfaces    uint8     `c:"min_num_decode_surfaces"`
	coded       [2]uint32 `c:"coded_width"`
	display     [4]int32  `c:"display_area"`
	chroma      int32     `c:"chroma_format"`
	_           [3]uint32
	signal      uint8 `c:"video_signal_description"`
	_           [2]uint8
	matrix      uint8 `c:"video_signal_description.matrix_coefficients"`
	_           uint32
}

// sourcePacket is CUVIDSOURCEDATAPACKET.
type sourcePacket struct {
	flags   uint64 `c:"flags"`
	size    uint64 `c:"payload_size"`
	payload *byte  `c:"payload"`
	_       int64
}

// parserParameters is CUVIDPARSERPARAMS.
type parserParameters struct {
	codec      Codec  `c:"CodecType"`
	surfaces   uint32 `c:"ulMaxNumDecodeSurfaces"`
	_          uint32
	tolerance  uint32 `c:"ulErrorThreshold"`
	_          [6]uint32
	owner      uintptr `c:"pUserData"`
	onSequence uintptr `c:"pfnSequenceCallback"`
	onDecode   uintptr `c:"pfnDecodePicture"`
	onDisplay  uintptr `c:"pfnDisplayPicture"`
	_          [8]uintptr
}

// pictureParameters is the start of CUVIDPICPARAMS, which goes from the parser to the decoder unread.
type pictureParameters struct {
	_     [2]int32
	index int32 `c:"CurrPicIdx"`
}

// displayInfo is CUVIDPARSERDISPINFO.
type displayInfo struct {
	index int32 `c:"picture_index"`
	_     [3]int32
	_     int64
}

// capabilities is CUVIDDECODECAPS.
type capabilities struct {
	codec          Codec `c:"eCodecType"`
	chroma         int32 `c:"eChromaFormat"`
	_              [4]uint32
	supported      uint8     `c:"bIsSupported"`
	largest        [2]uint32 `c:"nMaxWidth"`
	maxMacroblocks uint32    `c:"nMaxMBCount"`
	smallest       [2]uint16 `c:"nMinWidth"`
	_              [11]uint32
}

// decoderParameters is CUVIDDECODECREATEINFO. Its zeros ask for whole 8-bit NV12 frames, neither cropped nor deinterlaced.
type decoderParameters struct {
	coded    [2]uint64 `c:"ulWidth"`
	surfaces uint64    `c:"ulNumDecodeSurfaces"`
	codec    Codec     `c:"CodecType"`
	chroma   int32     `c:"ChromaFormat"`
	flags    uint64    `c:"ulCreationFlags"`
	_        [2]uint64
	largest  [2]uint64 `c:"ulMaxWidth"`
	_        [3]uint64
	target   [2]uint64 `c:"ulTargetWidth"`
	outputs  uint64    `c:"ulNumOutputSurfaces"`
	_        [7]uint64
}

// mapParameters is CUVIDPROCPARAMS.
type mapParameters struct {
	progressive int32 `c:"progressive_frame"`
	_           [13]int32
	stream      uintptr `c:"output_stream"`
	_           [25]uint64
}

// decodeStatus is CUVIDGETDECODESTATUS.
type decodeStatus struct {
	status int32 `c:"decodeStatus"`
	_      [31]uint32
	_      [8]uintptr
}
