// Package avcodec decodes video with FFmpeg's libavcodec, which it opens at run time.
package avcodec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
)

// The major versions of libavcodec that frameFields covers: FFmpeg 4 to 9.
const (
	oldestMajor = 58
	newestMajor = 63
)

const logQuiet = -8 // AV_LOG_QUIET

var errMissing = errors.New("H.264 and H.265 need FFmpeg's libavcodec")

// frameFields are the offsets of the AVFrame fields that move between versions.
type frameFields struct {
	flags, colorRange, colorSpace, decodeErrorFlags int
}

// fieldsOf takes libavutil's major version, as that library defines AVFrame.
// The numbers are offsetof on a 64-bit machine, with the headers of FFmpeg 4.4, 5.1, 6.1, 7.1, 8.1 and 9.0.
func fieldsOf(utilMajor uint32) (frameFields, bool) {
	switch utilMajor {
	case 56:
		return frameFields{380, 384, 396, 440}, true
	case 57, 58:
		return frameFields{316, 320, 332, 376}, true
	case 59:
		return frameFields{292, 296, 308, 344}, true
	case 60, 61:
		return frameFields{276, 280, 292, 320}, true
	}
	return frameFields{}, false
}

// Library is a loaded libavcodec. It is never unloaded.
type Library struct {
	fields frameFields

	codecVersion, utilVersion func() uint32
	setLogLevel               func(level int32)
	describeError             func(code int32, text *byte, size uintptr) int32
	pixelFormatName           func(format int32) string
	setOption                 func(context unsafe.Pointer, name, value string, flags int32) int32
	findDecoder               func(name string) unsafe.Pointer
	allocContext              func(codec unsafe.Pointer) unsafe.Pointer
	openContext               func(context, codec, options unsafe.Pointer) int32
	freeContext               func(context *unsafe.Pointer)
	allocPacket               func() *avPacket
	newPacket                 func(packet *avPacket, size int32) int32
	freePacket                func(packet **avPacket)
	sendPacket                func(context unsafe.Pointer, packet *avPacket) int32
	allocFrame                func() *avFrame
	freeFrame                 func(frame **avFrame)
	receiveFrame              func(context unsafe.Pointer, frame *avFrame) int32
}

// Load opens the newest libavcodec that it knows, from dirs or else from the system's places,
// and silences its log for the whole process.
func Load(dirs []string) (*Library, error) {
	var names, paths []string
	for major := newestMajor; major >= oldestMajor; major-- {
		names = append(names, fmt.Sprintf("libavcodec.so.%d", major))
	}
	for _, dir := range dirs {
		for _, name := range names {
			path := filepath.Join(dir, name)
			if _, err := os.Stat(path); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return loadFirst(append(paths, names...))
}

func loadFirst(paths []string) (*Library, error) {
	detail := "none was found"
	for _, path := range paths {
		library, err := load(path)
		if err == nil {
			return library, nil
		}
		// The loader starts its message with the file that is missing, which may be one that this one needs.
		if err.Error() != path+": cannot open shared object file: No such file or directory" {
			detail = fmt.Sprintf("%s is unusable (%v)", path, err)
		}
	}
	return nil, fmt.Errorf("%w, version %d to %d, and %s; install it with `apt install ffmpeg`, or use the camera's MJPEG stream",
		errMissing, oldestMajor, newestMajor, detail)
}

func load(path string) (*Library, error) {
	runtime.LockOSThread() // the loader keeps its error message by thread
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	l := &Library{}
	if err = l.bind(handle); err == nil {
		l.fields, err = checkVersions(l.codecVersion()>>16, l.utilVersion()>>16)
	}
	if err != nil {
		_ = purego.Dlclose(handle) // the first error is the one to report
		return nil, err
	}
	l.setLogLevel(logQuiet)
	return l, nil
}

func checkVersions(codecMajor, utilMajor uint32) (frameFields, error) {
	fields, known := fieldsOf(utilMajor)
	if !known || codecMajor < oldestMajor || codecMajor > newestMajor || unsafe.Sizeof(uintptr(0)) != 8 {
		return fields, fmt.Errorf("it is version %d with libavutil %d", codecMajor, utilMajor)
	}
	return fields, nil
}

// bind finds libavutil's functions through libavcodec's handle, so that the two always match.
func (l *Library) bind(handle uintptr) error {
	for name, function := range map[string]any{
		"avcodec_version": &l.codecVersion, "avutil_version": &l.utilVersion, "av_log_set_level": &l.setLogLevel,
		"av_strerror": &l.describeError, "av_get_pix_fmt_name": &l.pixelFormatName, "av_opt_set": &l.setOption,
		"avcodec_find_decoder_by_name": &l.findDecoder, "avcodec_alloc_context3": &l.allocContext,
		"avcodec_open2": &l.openContext, "avcodec_free_context": &l.freeContext,
		"av_packet_alloc": &l.allocPacket, "av_new_packet": &l.newPacket, "av_packet_free": &l.freePacket,
		"avcodec_send_packet": &l.sendPacket, "avcodec_receive_frame": &l.receiveFrame,
		"av_frame_alloc": &l.allocFrame, "av_frame_free": &l.freeFrame,
	} {
		address, err := purego.Dlsym(handle, name)
		if err != nil {
			return err
		}
		purego.RegisterFunc(function, address)
	}
	return nil
}
