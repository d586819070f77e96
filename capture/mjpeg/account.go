package mjpeg

import (
	"net/http"
	"net/url"

	"gantry/capture/internal/login"
)

// maxSpentNonces is how many nonces in a row may be refused at their second use before none is used twice.
// A camera with one-time nonces may count each refusal towards locking the account.
const maxSpentNonces = 2

// account is the login at one host, kept from request to request.
type account struct {
	user  *url.Userinfo
	login *login.Login
	asked bool // the host has sent a challenge
	uses  int  // requests that the present nonce has got through
	spent int
}

func (a *account) header(target string) string {
	if a.spent >= maxSpentNonces && a.uses > 0 {
		a.restart()
	}
	return a.login.Header(http.MethodGet, target)
}

func (a *account) accepted() {
	if !a.asked {
		return
	}
	if a.uses++; a.uses > 1 {
		a.spent = 0
	}
}

// challenged returns nil if the request is worth sending again. A login that has worked always is, once:
// few cameras say that it was the nonce that they refused.
func (a *account) challenged(headers []string) error {
	if a.uses == 1 {
		a.spent++
	}
	if a.uses > 0 {
		a.restart()
	}
	a.asked = true
	return a.login.Challenged(headers)
}

func (a *account) restart() { a.login, a.uses = login.New(a.user), 0 }
