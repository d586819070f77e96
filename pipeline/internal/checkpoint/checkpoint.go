// Package checkpoint reads the files that torch.save writes, as data. Nothing in them is run.
//
// It has its own pickle reader because a general one allocates whatever length a file claims.
package checkpoint

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
)

const (
	maxUnpackedBytes = 4 << 30
	maxPickleBytes   = 32 << 20
	maxEntries       = 100_000
	maxElements      = 1 << 28 // of all tensors read; YOLOv8x-P6 has 97 million
	// Weights hardly compress, so an archive that unpacks to more than smallArchive and maxInflation times its size is not weights.
	maxInflation = 100
	smallArchive = 16 << 20
)

// File is an open checkpoint.
type File struct {
	// Root is the value that was saved.
	Root any

	closer   io.Closer
	folder   string // the archive's entries are all under it
	entries  map[string]*zip.File
	storages map[string][]byte
	room     int64 // tensor elements that may still be read
}

// Open reads a checkpoint's structure, and leaves its tensors for Tensor to read. Every class that it names, other than
// those of plain data, is put to allow, whose error ends the reading. Errors do not repeat the path.
func Open(name string, allow func(Class) error) (*File, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a file; if an archive tool unpacked the .pt into a folder, give the .pt itself")
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	f, err := read(file, info.Size(), allow)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	f.closer = file
	return f, nil
}

// Close releases the file.
func (f *File) Close() error { return f.closer.Close() }

func read(file io.ReaderAt, size int64, allow func(Class) error) (*File, error) {
	start := make([]byte, 64)
	n, err := file.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !bytes.HasPrefix(start, []byte("PK")) {
		return nil, notAnArchive(start[:n])
	}
	if size > maxUnpackedBytes {
		return nil, fmt.Errorf("larger than the limit of %d GiB", maxUnpackedBytes>>30)
	}
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return nil, fmt.Errorf("the archive is cut off or damaged (%w); copy or download it again", err)
	}
	f := &File{entries: map[string]*zip.File{}, storages: map[string][]byte{}}
	if err := f.index(archive, size); err != nil {
		return nil, err
	}
	if err := f.checkKind(); err != nil {
		return nil, err
	}
	pickle, err := f.entry("data.pkl", maxPickleBytes)
	if err != nil {
		return nil, err
	}
	f.Root, err = unpickle(pickle, allow)
	return f, err
}

func notAnArchive(start []byte) error {
	text := bytes.TrimLeft(start, "\ufeff \t\r\n")
	switch {
	case len(start) == 0:
		return errors.New("the file is empty; copy or download it again")
	case bytes.HasPrefix(text, []byte("version https://git-lfs")):
		return errors.New("a Git LFS pointer, not the weights; fetch them with `git lfs pull`")
	case bytes.HasPrefix(text, []byte("<")):
		return errors.New("a web page, not a checkpoint; download the file itself, not the page that shows it")
	case start[0] == opProtocol:
		return errors.New("a bare pickle, as PyTorch wrote before 1.6; load it and save it again with a newer PyTorch")
	case start[0] == 0x08: // ir_version, the first field of an ONNX model
		return errors.New("not a PyTorch checkpoint; if it is an ONNX model, give it a name that ends in .onnx")
	}
	return errors.New("not a PyTorch checkpoint, which is a zip archive; give the best.pt or last.pt that training wrote")
}

// index judges the archive by the sizes it declares, to which archive/zip holds it.
func (f *File) index(archive *zip.Reader, size int64) error {
	if len(archive.File) > maxEntries {
		return fmt.Errorf("the archive has %d entries, over the limit of %d", len(archive.File), maxEntries)
	}
	var unpacked int64
	var pickles []string
	for _, entry := range archive.File {
		unpacked += int64(min(entry.UncompressedSize64, 1<<40))
		name := strings.ReplaceAll(entry.Name, `\`, "/") // as some Windows tools write when zipping again
		f.entries[name] = entry
		if path.Base(name) == "data.pkl" {
			pickles = append(pickles, name)
		}
	}
	switch {
	case unpacked > min(maxUnpackedBytes, max(smallArchive, maxInflation*size)):
		return fmt.Errorf("its %d bytes unpack to %d, like a zip bomb and unlike weights (the limits are %d times and %d GiB); "+
			"give the file that training wrote", size, unpacked, maxInflation, maxUnpackedBytes>>30)
	case len(pickles) != 1:
		return errors.New("a zip archive, but not one PyTorch checkpoint; if the .pt is inside it, unpack it first")
	}
	f.folder = strings.TrimSuffix(pickles[0], "data.pkl")
	f.room = min(maxElements, unpacked+smallArchive) // views can repeat their data, but not without end
	return nil
}

func (f *File) checkKind() error {
	if f.entries[f.folder+"constants.pkl"] != nil {
		return errors.New("a TorchScript export, not a checkpoint; give the best.pt it was exported from, or an ONNX export")
	}
	if f.entries[f.folder+"byteorder"] == nil {
		return nil
	}
	order, err := f.entry("byteorder", 64)
	if err == nil && strings.TrimSpace(string(order)) != "little" {
		return errors.New("saved on a big-endian machine; load it and save it again on a little-endian one")
	}
	return err
}

func (f *File) entry(name string, limit uint64) ([]byte, error) {
	entry := f.entries[f.folder+name]
	if entry == nil {
		return nil, fmt.Errorf("the archive lacks %.80q; copy or download it again", name)
	}
	if entry.UncompressedSize64 > limit {
		return nil, fmt.Errorf("%.80q in the archive has %d bytes, over the limit of %d", name, entry.UncompressedSize64, limit)
	}
	data, err := readEntry(entry)
	if err != nil {
		return nil, fmt.Errorf("%.80q in the archive is damaged (%w); copy or download the file again", name, err)
	}
	return data, nil
}

func readEntry(entry *zip.File) ([]byte, error) {
	reader, err := entry.Open()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	data, err := io.ReadAll(reader)
	if errors.Is(err, zip.ErrChecksum) && entry.CRC32 == 0 { // torch.save can be told to leave checksums out
		err = nil
	}
	return data, err
}
