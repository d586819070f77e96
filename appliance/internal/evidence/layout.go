package evidence

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// The stored format, under Config.Dir. A later one takes another top folder.
//
//	v1/CAMERA/DAY/TIME_STAMP_RANDOM.jpg, .annotated.jpg and .mp4
//	v1/.clock     the ageClock's last reading
//	v1/.partial/  files being written
//
// A file's name is its path below v1, which is also its address below Route.
const (
	formatFolder  = "v1"
	clockFile     = ".clock"
	partialFolder = ".partial"

	longestFolderStem = 100 // bytes
	randomLetters     = 12
)

type kind struct{ name, extension, contentType string }

var (
	plainKind     = kind{"snapshot", ".jpg", "image/jpeg"}
	annotatedKind = kind{"annotated", ".annotated.jpg", "image/jpeg"}
	clipKind      = kind{"clip", ".mp4", "video/mp4"}

	namePattern = regexp.MustCompile(`^[^/.]+/[-0-9]+/[-0-9]+T[0-9.]+Z_([0-9a-z]{1,12})_[a-z2-7]{12}(?:\.jpg|\.annotated\.jpg|\.mp4)$`)
)

// cameraFolder keeps a name's letters, digits, - and _. A name with anything else gains a hash, and so stays distinct.
func cameraFolder(camera string) string {
	safe := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' {
			return r
		}
		return '_'
	}, camera)
	safe = strings.ToValidUTF8(safe[:min(len(safe), longestFolderStem)], "")
	if safe == camera && camera != "" {
		return safe
	}
	sum := sha256.Sum256([]byte(camera))
	return fmt.Sprintf("%s~%x", safe, sum[:4])
}

// newStem is a name less its extension. The time is for people, and the stamp orders files. The random part keeps
// an address from being guessed, or given twice.
func newStem(folder string, at time.Time, stamp int64) string {
	return folder + at.UTC().Format("/2006-01-02/20060102T150405.000Z_") + strconv.FormatInt(stamp, 36) + "_" +
		strings.ToLower(rand.Text()[:randomLetters])
}

// stampOf reports false for a name that is not of a file of evidence.
func stampOf(name string) (int64, bool) {
	match := namePattern.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	stamp, err := strconv.ParseInt(match[1], 36, 64)
	return stamp, err == nil
}

func (s *Store) address(p *promise) string {
	return s.shelf.config.Load().URL + (&url.URL{Path: Route + p.name}).EscapedPath()
}
