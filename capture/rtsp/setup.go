package rtsp

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bluenviron/gortsplib/v5"
	"github.com/bluenviron/gortsplib/v5/pkg/base"
	"github.com/bluenviron/gortsplib/v5/pkg/description"
)

var (
	interleaved = regexp.MustCompile(`(?i)interleaved\s*=\s*(\d{1,3})`)
	serverPorts = regexp.MustCompile(`(?i)server_port\s*=\s*(\d{1,5})(?:\s*-\s*(\d{1,5}))?`)
	sourceHost  = regexp.MustCompile(`(?i)source\s*=\s*([\da-f.:]+)`)

	// unknownTrack are the answers that cameras give to a track's address that they do not know.
	unknownTrack = []base.StatusCode{
		base.StatusBadRequest, base.StatusNotFound, base.StatusParameterNotUnderstood, base.StatusSessionNotFound,
		base.StatusMethodNotValidInThisState, base.StatusAggregateOperationNotAllowed,
	}
)

// setUp asks for the video at each address that its control line can mean, until the camera knows one.
func (s *session) setUp(client *gortsplib.Client, root *base.URL, media *description.Media) error {
	usual, err := media.URL(root)
	if err != nil || usual == nil {
		return errors.New("the camera's description gives its video a control address that is not a URL")
	}
	send := func() error { _, err := client.Setup(root, media, 0, 0); return err }
	others := otherAddresses(media.Control, root, s.target)
	first, tried := s.request(send), []string{usual.String()}
	for _, address := range others {
		if first == nil || !slices.Contains(unknownTrack, s.status) {
			break
		}
		if !slices.Contains(tried, address) && isURL(address) {
			media.Control, tried = address, append(tried, address)
			if err := s.request(send); err == nil || s.challenged {
				return err
			}
		}
	}
	return first
}

// otherAddresses returns the readings of a control line other than the usual one, which appends it to the base.
func otherAddresses(control string, root, asked *base.URL) []string {
	reference, err := url.Parse(control)
	if err != nil || control == "" || reference.IsAbs() {
		return nil
	}
	beforeQuery := (*url.URL)(root).JoinPath(reference.Path)
	beforeQuery.RawQuery = strings.TrimSuffix(beforeQuery.RawQuery, "/")
	return []string{
		beforeQuery.String(),
		(*url.URL)(root).ResolveReference(reference).String(),
		strings.TrimSuffix(asked.String(), "/") + "/" + strings.TrimPrefix(control, "/"),
	}
}

// mendTransport keeps only the channel or the ports of an answer to SETUP, as the library refuses a fault in any other part.
func (s *session) mendTransport(response *base.Response) {
	given := strings.Join(response.Header["Transport"], ";")
	channels := interleaved.FindStringSubmatch(given)
	overTCP := channels != nil || strings.Contains(strings.ToUpper(given), "TCP")
	if given != "" && overTCP == s.source.UDP {
		response.StatusCode, response.StatusMessage = base.StatusUnsupportedTransport, "Unsupported Transport"
		return
	}
	var (
		channel int
		source  net.IP
	)
	mended := s.track.profile() + ";unicast"
	if s.source.UDP {
		if ports := serverPorts.FindStringSubmatch(given); ports != nil {
			mended += ";server_port=" + strings.TrimSuffix(ports[1]+"-"+ports[2], "-")
		}
		if host := sourceHost.FindStringSubmatch(given); host != nil {
			source = net.ParseIP(host[1])
		}
	} else {
		if channels != nil {
			channel, _ = strconv.Atoi(channels[1])
		}
		mended = fmt.Sprintf("%s/TCP;unicast;interleaved=%d-%d", s.track.profile(), channel, channel+1)
	}
	response.Header["Transport"] = base.HeaderValue{mended}
	s.router.expect(s.track, channel, source)
}
