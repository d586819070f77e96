package s3mirror

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const scheme = "s3://"

// location is a repository's place. An empty endpoint is Amazon's.
type location struct {
	endpoint       string
	secure         bool
	bucket, prefix string // the prefix is empty, or ends in a slash
}

// IsURL reports whether a repository is in S3.
func IsURL(place string) bool { return strings.HasPrefix(place, scheme) }

// Check returns what is wrong with an S3 URL. It contacts nothing.
func Check(place string) error {
	_, err := parse(place)
	return err
}

// parse follows Triton: a first part with a port is a host, which speaks plain HTTP unless https:// leads it.
func parse(place string) (location, error) {
	const forms = "expected s3://BUCKET/PATH or s3://[https://]HOST:PORT/BUCKET/PATH"
	rest, secure := strings.CutPrefix(strings.TrimPrefix(place, scheme), "https://")
	rest, plain := strings.CutPrefix(rest, "http://")
	parts := slices.DeleteFunc(strings.Split(rest, "/"), func(part string) bool { return part == "" })
	if len(parts) == 0 {
		return location{}, errors.New(forms)
	}
	l := location{secure: secure}
	if secure || plain || strings.ContainsAny(parts[0], ":@") {
		// No error repeats the URL, in case it holds a key.
		if strings.Contains(parts[0], "@") {
			return location{}, errors.New("an S3 URL holds no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
		if _, port, err := net.SplitHostPort(parts[0]); err == nil {
			if _, err := strconv.ParseUint(port, 10, 16); err != nil {
				return location{}, errors.New("the port is not a number up to 65535; " + forms)
			}
		}
		l.endpoint, parts = parts[0], parts[1:]
	}
	if len(parts) == 0 || s3utils.CheckValidBucketName(parts[0]) != nil {
		return location{}, errors.New("the bucket's name is missing or not valid; " + forms)
	}
	l.bucket = parts[0]
	for _, part := range parts[1:] {
		l.prefix += part + "/"
	}
	return l, nil
}

// resolve fills in the endpoint of a URL that names none.
func (l *location) resolve() error {
	if l.endpoint != "" {
		return nil
	}
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return errors.New("AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL must be http://HOST:PORT or https://HOST:PORT")
	}
	l.endpoint, l.secure = endpoint.Host, endpoint.Scheme == "https"
	return nil
}

// findKeys picks one source and says which. A chain would hide a mistake in one by going on to the next.
func findKeys(instance bool) (keys *credentials.Credentials, source string, err error) {
	id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
	switch {
	case id != "" && secret != "":
		return credentials.NewStaticV4(id, secret, os.Getenv("AWS_SESSION_TOKEN")), "AWS_ACCESS_KEY_ID", nil
	case id != "" || secret != "":
		return nil, "", errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	case instance:
		return credentials.NewIAM(""), "the machine's role", nil
	case hasProfile():
		keys = credentials.NewFileAWSCredentials("", "")
		if _, err := keys.GetWithContext(nil); err != nil { // its text can quote a line of the file
			return nil, "", fmt.Errorf("the AWS credentials file gives no keys for the profile %q; mend it, or set AWS_ACCESS_KEY_ID and "+
				"AWS_SECRET_ACCESS_KEY", cmp.Or(os.Getenv("AWS_PROFILE"), "default"))
		}
		return keys, "the AWS credentials file", nil
	}
	return credentials.NewStatic("", "", "", credentials.SignatureAnonymous), "nowhere, as AWS_ACCESS_KEY_ID is not set", nil
}

func hasProfile() bool {
	home, _ := os.UserHomeDir()
	_, err := os.Stat(cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(home, ".aws", "credentials")))
	return err == nil || os.Getenv("AWS_PROFILE") != ""
}
