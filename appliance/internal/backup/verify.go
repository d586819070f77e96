package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

// maxPadding is what may follow the end of the tar.
const maxPadding = 1 << 20

var errNoBackup = errors.New("this is no archive of `gantry backup`")

// visitor takes an entry, whose content is nil for a folder. Nothing that it is given is verified until scan returns.
type visitor func(name string, content io.Reader) error

// scan reads the whole archive, and checks it against the limits and its manifest.
func scan(ctx context.Context, archive io.ReaderAt, visit visitor) (m manifest, err error) {
	zip, entries, err := openArchive(interruptible{ctx, io.NewSectionReader(archive, 0, math.MaxInt64)})
	if err != nil {
		return m, err
	}
	found := map[string]sum{}
	var total int64
	for {
		header, err := entries.Next()
		if err != nil {
			return m, damaged(err)
		}
		if header.Name == manifestEntry && header.Size <= maxManifestBytes {
			break
		}
		name := strings.TrimSuffix(header.Name, "/")
		if err := checkEntry(name, header); err != nil {
			return m, err
		}
		if _, repeated := found[name]; repeated {
			return m, fmt.Errorf("%q is in the archive twice", name)
		}
		if total += header.Size; total > maxTotalBytes || len(found) >= maxEntries {
			return m, fmt.Errorf("the archive is too large: the limits are %d GiB and %d files", maxTotalBytes>>30, maxEntries)
		}
		if found[name], err = readEntry(name, header, entries, visit); err != nil {
			return m, err
		}
	}
	if m, err = readEnd(zip, entries); err != nil {
		return m, damaged(err)
	}
	return m, m.match(found)
}

func openArchive(from io.Reader) (zip io.Reader, entries *tar.Reader, err error) {
	if zip, err = gzip.NewReader(from); err != nil {
		return nil, nil, errNoBackup
	}
	entries = tar.NewReader(zip)
	var found int
	if header, err := entries.Next(); err != nil || header.Name != formatEntry {
		return nil, nil, errNoBackup
	}
	if _, err := fmt.Fscanf(io.LimitReader(entries, 64), formatText, &found); err != nil || found < 1 {
		return nil, nil, errNoBackup
	}
	if found > format {
		return nil, nil, fmt.Errorf("the archive has format %d, and this gantry reads %d; install a newer gantry", found, format)
	}
	return zip, entries, nil
}

func checkEntry(name string, header *tar.Header) error {
	limit := int64(maxFileBytes)
	if name == configEntry {
		limit = maxConfigBytes
	}
	switch {
	case header.Typeflag != tar.TypeReg && (header.Typeflag != tar.TypeDir || !strings.HasPrefix(name, modelsTop+"/")):
		return fmt.Errorf("%.100q is a link or some other thing than a plain file, which no backup holds", name)
	case header.Size > limit || name == manifestEntry:
		return fmt.Errorf("%.100q is too large, at %d bytes", name, header.Size)
	}
	return checkName(name)
}

// blamed marks the archive's errors, as against those of the disk that it is unpacked to.
type blamed struct{ io.Reader }

func (r blamed) Read(to []byte) (int, error) {
	n, err := r.Reader.Read(to)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

func readEntry(name string, header *tar.Header, from io.Reader, visit visitor) (sum, error) {
	if header.Typeflag == tar.TypeDir {
		return sum{}, visit(name, nil)
	}
	hash := sha256.New()
	content := io.TeeReader(blamed{from}, hash)
	err := visit(name, content)
	if err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	return sum{header.Size, hex.EncodeToString(hash.Sum(nil))}, err
}

// readEnd reads on past the manifest, as gzip's checksum, which covers that, comes last.
func readEnd(zip io.Reader, entries *tar.Reader) (m manifest, err error) {
	if err := json.NewDecoder(entries).Decode(&m); err != nil {
		return m, err
	}
	more := errors.New("something follows the manifest")
	if _, err := entries.Next(); err == nil {
		return m, more
	} else if !errors.Is(err, io.EOF) {
		return m, err
	}
	if n, err := io.Copy(io.Discard, io.LimitReader(zip, maxPadding)); n < maxPadding {
		return m, err
	}
	return m, more
}

func (m manifest) match(found map[string]sum) error {
	for name, got := range found {
		if want, listed := m.Entries[name]; !listed || got != want {
			return damaged(fmt.Errorf("%q does not match its checksum", name))
		}
	}
	if _, ok := found[configEntry]; !ok || len(found) != len(m.Entries) {
		return damaged(errors.New("files are missing"))
	}
	for _, name := range m.Named {
		if _, ok := found[name]; !ok || !strings.HasPrefix(name, configTop+"/") {
			return damaged(fmt.Errorf("%.100q is missing", name))
		}
	}
	return nil
}

func damaged(cause error) error {
	if errors.Is(cause, context.Canceled) {
		return cause
	}
	return fmt.Errorf("the archive is damaged or cut short (%w); copy it again, or use another", cause)
}
