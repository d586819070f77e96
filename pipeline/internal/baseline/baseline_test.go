package baseline

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/internal/native/jpeg"
)

func sample(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Data(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// luma returns libjpeg's rows, or nil if it refuses the file.
func luma(data []byte) (rows [][]byte) {
	frame, err := jpeg.Describe(data, 1)
	pixels := make([]byte, frame.Size)
	if err != nil || jpeg.Decode(data, 1, pixels) != nil {
		return nil
	}
	for y := range frame.Height {
		rows = append(rows, pixels[frame.Planes[0].Offset+y*frame.Planes[0].Pitch:][:frame.Width])
	}
	return rows
}

func TestOnlyRegularFilesAreTaken(t *testing.T) {
	for name, want := range map[string]bool{
		"camera/DSCN0010.jpg": true, "camera/fujifilm-mx1700.jpg": true, "orientation/Portrait_6.jpg": true, "pillow/sugarshack.mpo": true,
		"go/video-001.q50.444.jpeg": true, "go/video-001.restart2.jpeg": true,
		"image-rs/mjpeg.jpg": false, "zune/sos_news.jpeg": false, "go/video-001.progressive.jpeg": false, "go/video-001.q50.411.jpeg": false,
		"go/video-001.221212.jpeg": false, "go/video-001.cmyk.jpeg": false, "go/video-005.gray.jpeg": false, "libjpeg-turbo/testimgari.jpg": false,
	} {
		if got := Parse(sample(t, "jpeg/"+name)) != nil; got != want {
			t.Errorf("%s: taken is %v", name, got)
		}
	}
}

func TestCutFilesAreNotTaken(t *testing.T) {
	whole := sample(t, "jpeg/go/video-001.restart2.jpeg")
	for length := range len(whole) {
		if Parse(whole[:length]) != nil {
			t.Fatalf("took the first %d bytes", length)
		}
	}
	half := whole[:len(whole)/2]
	for name, data := range map[string][]byte{"closed": slices.Concat(half, []byte{0xff, endOfImage}), "run into the next": slices.Concat(half, whole)} {
		if Parse(data) != nil {
			t.Errorf("took half a file, %s", name)
		}
	}
}

func TestSealLeavesThePictureAloneAndReadsBack(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Data(t, "coco/images"), "*.jpg"))
	random, taken, intact := rand.New(rand.NewPCG(1, 2)), 0, 0
	for _, path := range paths {
		data := sample(t, "coco/images/"+filepath.Base(path))
		file := Parse(data)
		if file == nil || file.interval != 0 {
			continue
		}
		taken++
		sealed := file.Seal(random.Uint32())
		if sealed == nil {
			continue
		}
		rows := luma(sealed.Data)
		if rows == nil || !sealed.Intact(rows[sealed.Height-1][sealed.Left:][:sealed.Width]) {
			continue
		}
		intact++
		if want := luma(data); !slices.EqualFunc(rows[:len(want)], want, bytes.Equal) {
			t.Errorf("%s: the seal changed the picture", path)
		}
		if file.Seal(sealed.number ^ 4).Intact(rows[sealed.Height-1][sealed.Left:][:sealed.Width]) {
			t.Errorf("%s: an earlier picture's seal passed", path)
		}
	}
	if t.Logf("%d of %d seals read back", intact, taken); taken < 100 || intact < taken*8/10 {
		t.Error("too many whole pictures would be decoded twice")
	}
}

func FuzzSeal(f *testing.F) {
	table := append([]byte{2}, append(make([]byte, 15), 0, 5)...)
	f.Add(slices.Concat([]byte("\xff\xd8\xff\xc0\x00\x11\x08\x00\x10\x01\x00\x03\x01\x22\x00\x02\x11\x00\x03\x11\x00\xff\xc4\x00\x28\x00"), table,
		[]byte{0x10}, table, []byte("\xff\xda\x00\x0c\x03\x01\x00\x02\x00\x03\x00\x00\x3f\x00\x12\xff\xd9")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file := Parse(data); file != nil {
			if sealed := file.Seal(1); sealed != nil && (Parse(sealed.Data) == nil || sealed.Width > MaxSealWidth) {
				t.Error("sealing made an irregular file")
			}
		}
	})
}
