package config

import (
	"regexp"
	"strings"
	"unicode"

	"gantry/internal/textfile"
)

const maxPasswordBytes = 8 << 10

var (
	// plainComment is set too far apart to be the rest of a password.
	plainComment  = regexp.MustCompile(`^(\s{2,}|\t)#+(\s|$)`)
	escapeInLogin = regexp.MustCompile(`://.*%[0-9A-Fa-f]{2}.*@`)
)

// loginKeys adds username, password and password_file to the keys of a section.
func (r *reader) loginKeys(section *value, username, password *string, others keys) keys {
	others["username"] = func(v *value) {
		if *username = r.textOrNone(v); *username != "" {
			r.checkAsTyped(v, strings.HasPrefix(v.comment, " #") && !strings.HasPrefix(v.comment+" ", " # "))
		}
	}
	return r.secretKeys(section, "password", password, others)
}

// secretKeys adds KEY and KEY_file to the keys of a section.
func (r *reader) secretKeys(section *value, key string, secret *string, others keys) keys {
	others[key] = func(v *value) {
		if *secret = r.textOrNone(v); *secret != "" && !r.checkAsTyped(v, true) {
			*secret = ""
		}
	}
	others[key+"_file"] = func(v *value) {
		if both := section.get(key); both != nil {
			r.fault(v, "%s is set too, on line %d; keep one", key, both.line)
		}
		if *secret = strings.Trim(r.file(v, textfile.Read, maxPasswordBytes), "\n"); strings.Contains(*secret, "\n") {
			r.fault(v, "that file has several lines; it should hold only the %s", key)
			*secret = ""
		}
	}
	return others
}

// url reads an address that may hold a login.
func (r *reader) url(v *value) string {
	address := r.text(v)
	_, rest, _ := strings.Cut(address, "://")
	cutInLogin := strings.Contains(rest, ":") && strings.Contains(v.comment, "@")
	cutInQuery := strings.Contains(rest, "=") && !strings.HasPrefix(v.comment+" ", " # ")
	if address == "" || !r.checkAsTyped(v, cutInLogin || cutInQuery) {
		return ""
	}
	if escapeInLogin.MatchString(address) {
		r.notes.add(v, "a % and two hexadecimal digits in the login are read as an escape; "+
			"if they are part of the password, write the % as %25, or use the key password")
	}
	return address
}

// checkAsTyped refuses a secret of which YAML may have dropped or changed a part. All that the user would see of
// that is a refused login, and then a locked account.
func (r *reader) checkAsTyped(v *value, mayRunOn bool) bool {
	switch {
	case mayRunOn && v.comment != "" && !plainComment.MatchString(v.comment):
		r.fault(v, "YAML takes ' #' for the start of a comment, which would cut this value short; "+
			"put the value in single quotes, with any comment after them")
	case v.anchor != nil && !v.anchor.used:
		r.fault(v, "& starts an anchor in YAML, which would drop the first word; put the value in single quotes")
	case v.folded:
		r.fault(v, "runs on into the next line, which would become part of it; check the indentation there")
	case strings.ContainsFunc(v.text, unicode.IsControl):
		r.fault(v, `holds a tab, a line break or another control character; within double quotes \ starts one, so use single quotes`)
	case strings.ContainsFunc(v.text, invisible):
		r.fault(v, "holds an invisible character, which comes with pasting; type the value again")
	default:
		return true
	}
	return false
}

func invisible(c rune) bool { return unicode.Is(unicode.Cf, c) }
