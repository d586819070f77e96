package onvif

import (
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	user   = `vi'ew<er>`
	secret = `p#@:/?!^,[s`
)

type mockProfile struct {
	token, source, encoding string
	width, height, fps      int
}

var usualProfiles = []mockProfile{{"main", "s", "H264", 2560, 1440, 25}, {"sub&1", "s", "H264", 640, 360, 15}, {"tiny", "s", "JPEG", 320, 180, 5}}

// mock is a camera. It spells out the namespaces and sums itself, so that a slip in the client's is not shared.
type mock struct {
	token, digest bool   // the logins that it accepts
	offer         string // the algorithm of its Digest challenge, if it makes one
	oneUseNonce   bool
	alwaysStale   bool
	refusal       string // the words of its fault
	clock         time.Duration
	lockedClock   bool // GetSystemDateAndTime needs a login too
	media2, old   bool
	mediaAt       string // the origin that it lists for its services
	streamAt      string
	name          string
	profiles      []mockProfile

	mutex            sync.Mutex
	nonce            int
	used             map[string]bool
	requests, failed int
	t                testing.TB
}

func (m *mock) start(t testing.TB) string {
	m.t = t
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

type mockRequest struct {
	Token *struct {
		Username string `xml:"http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd Username"`
		Password string
		Nonce    string
		Created  string `xml:"http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd Created"`
	} `xml:"Header>Security>UsernameToken"`
	Body struct {
		Call struct {
			XMLName                      xml.Name
			ProfileToken, Protocol, Type string
			Transport                    string `xml:"StreamSetup>Transport>Protocol"`
		} `xml:",any"`
	} `xml:"http://www.w3.org/2003/05/soap-envelope Body"`
}

func soap(header, body string) string {
	return `<?xml version="1.0"?><E:Envelope xmlns:E="http://www.w3.org/2003/05/soap-envelope" xmlns:x="http://www.onvif.org/ver10/schema">` +
		"<E:Header>" + header + "</E:Header><E:Body>" + body + "</E:Body></E:Envelope>"
}

func fault(w http.ResponseWriter, code string) {
	w.WriteHeader(http.StatusBadRequest)
	_, _ = io.WriteString(w, soap("", "<E:Fault><E:Code><E:Value>E:Sender</E:Value><E:Subcode><E:Value>ter:"+code+"</E:Value></E:Subcode></E:Code></E:Fault>"))
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.requests++
	var request mockRequest
	if err := xml.NewDecoder(r.Body).Decode(&request); err != nil || !strings.HasPrefix(r.Header.Get("Content-Type"), "application/soap+xml") {
		m.t.Errorf("bad request: %v", err)
	}
	w.Header().Set("Date", time.Now().Add(m.clock).UTC().Format(http.TimeFormat))
	if !m.lockedClock {
		w.Header().Set("Date", time.Now().Add(m.clock+2*time.Hour).UTC().Format(http.TimeFormat)) // local time, mislabelled
	}
	call := request.Body.Call.XMLName
	open := call.Local == "GetServices" || call.Local == "GetSystemDateAndTime" && !m.lockedClock
	switch {
	case open || m.admits(r, request):
		if content := m.answer(r, request); content != "" {
			_, _ = io.WriteString(w, soap("", fmt.Sprintf(`<%sResponse xmlns=%q>%s</%[1]sResponse>`, call.Local, call.Space, content)))
		} else {
			fault(w, "ActionNotSupported")
		}
	case m.offer != "":
		m.nonce++
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Basic realm="x", DIGEST realm="Login to X" qop="auth, auth-int", nonce="%d", algorithm=%s, stale=%t`,
			m.nonce, m.offer, m.alwaysStale))
		w.WriteHeader(http.StatusUnauthorized)
	case m.refusal != "" && request.Token != nil:
		fault(w, m.refusal)
	default:
		fault(w, "NotAuthorized")
	}
}

func (m *mock) admits(r *http.Request, request mockRequest) (ok bool) {
	header, token := r.Header.Get("Authorization"), request.Token
	if header != "" && (token != nil || !strings.HasPrefix(header, "Digest ")) {
		m.t.Errorf("two logins at once, or Basic: %s", header)
	}
	switch {
	case token != nil:
		nonce, _ := base64.StdEncoding.DecodeString(token.Nonce)
		sum := sha1.Sum([]byte(string(nonce) + token.Created + secret))
		created, _ := time.Parse(time.RFC3339, token.Created)
		ok = m.token && token.Username == user && token.Password == base64.StdEncoding.EncodeToString(sum[:]) &&
			(time.Since(created)+m.clock).Abs() < time.Minute && m.fresh(token.Nonce)
	case header != "":
		p := map[string]string{}
		for _, match := range regexp.MustCompile(`(\w+)="?([^",]*)`).FindAllStringSubmatch(header, -1) {
			p[match[1]] = match[2]
		}
		h := func(parts ...string) string {
			if m.offer == "MD5" {
				return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":"))))
			}
			return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, ":"))))
		}
		ok = m.digest && m.fresh(p["nonce"]+p["nc"]) &&
			p["response"] == h(h(user, "Login to X", secret), fmt.Sprint(m.nonce), p["nc"], p["cnonce"], "auth", h("POST", r.RequestURI))
		if ok && m.oneUseNonce && p["nc"] != "00000001" {
			return false
		}
	default:
		return !m.token && !m.digest
	}
	if !ok {
		m.failed++
	}
	return ok
}

func (m *mock) fresh(nonce string) bool {
	if m.used == nil {
		m.used = map[string]bool{}
	}
	defer func() { m.used[nonce] = true }()
	return !m.used[nonce]
}

func (m *mock) answer(r *http.Request, request mockRequest) (content string) {
	call := request.Body.Call
	media := cmp.Or(m.mediaAt, "http://"+r.Host) + "/media?v=1"
	stream := cmp.Or(m.streamAt, "rtsp://127.0.0.1:554") + "/" + strings.ReplaceAll(call.ProfileToken, "&", "&amp;")
	switch r.RequestURI + " " + strings.TrimPrefix(call.XMLName.Space, "http://www.onvif.org/") + " " + call.XMLName.Local + call.Type + call.Protocol + call.Transport {
	case "/onvif/device_service ver10/device/wsdl GetSystemDateAndTime":
		now := time.Now().Add(m.clock).UTC()
		return fmt.Sprintf("<SystemDateAndTime><x:UTCDateTime><x:Time><x:Hour>%d</x:Hour><x:Minute>%d</x:Minute><x:Second>%d</x:Second></x:Time>"+
			"<x:Date><x:Year>%d</x:Year><x:Month>%d</x:Month><x:Day>%d</x:Day></x:Date></x:UTCDateTime></SystemDateAndTime>",
			now.Hour(), now.Minute(), now.Second(), now.Year(), now.Month(), now.Day())
	case "/onvif/device_service ver10/device/wsdl GetServices":
		for version, has := range map[int]bool{10: !m.old, 20: m.media2} {
			if has {
				content += fmt.Sprintf("<Service><Namespace>http://www.onvif.org/ver%d/media/wsdl</Namespace><XAddr>%s</XAddr></Service>", version, media)
			}
		}
	case "/onvif/device_service ver10/device/wsdl GetCapabilities":
		return "<Capabilities><x:Media><x:XAddr>" + media + "</x:XAddr></x:Media></Capabilities>"
	case "/onvif/device_service ver10/device/wsdl GetDeviceInformation":
		return `<Model xmlns="urn:vendor">decoy</Model><Manufacturer>Acme</Manufacturer><Model>C 1</Model><SerialNumber>007</SerialNumber>`
	case "/onvif/device_service ver10/device/wsdl GetScopes":
		return "<Scopes><x:ScopeItem>onvif://www.onvif.org/name/" + cmp.Or(m.name, "Dock%20door") + "</x:ScopeItem></Scopes>"
	case "/media?v=1 ver10/media/wsdl GetProfiles":
		return strings.ReplaceAll(m.list(`<x:VideoSourceConfiguration>%s</x:VideoSourceConfiguration><x:VideoEncoderConfiguration>%s</x:VideoEncoderConfiguration>`), "H265", "H264")
	case "/media?v=1 ver20/media/wsdl GetProfilesAll":
		return m.list(`<Configurations><VideoSource>%s</VideoSource><VideoEncoder>%s</VideoEncoder></Configurations>`)
	case "/media?v=1 ver10/media/wsdl GetStreamUriRTSP":
		return "<MediaUri><x:Uri>" + stream + "</x:Uri></MediaUri>"
	case "/media?v=1 ver20/media/wsdl GetStreamUriRTSP":
		return "<Uri>\n" + stream + "\n</Uri>"
	}
	return content
}

func (m *mock) list(layout string) string {
	content := `<Profiles token="audio"/>`
	if m.profiles == nil {
		m.profiles = usualProfiles
	}
	for _, p := range m.profiles {
		content += fmt.Sprintf(`<Profiles token="%s">`+layout+`</Profiles>`, strings.ReplaceAll(p.token, "&", "&amp;"),
			"<x:SourceToken>"+p.source+"</x:SourceToken>",
			fmt.Sprintf("<x:Encoding>%s</x:Encoding><x:Resolution><x:Width>%d</x:Width><x:Height>%d</x:Height></x:Resolution>"+
				"<x:RateControl><x:FrameRateLimit>%d</x:FrameRateLimit></x:RateControl>", p.encoding, p.width, p.height, p.fps))
	}
	return content
}

func (m *mock) counts() (requests, failed int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.requests, m.failed
}
