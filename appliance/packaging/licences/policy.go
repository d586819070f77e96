package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/licensecheck"
)

// permissive licences ask only that their notices go with the program.
var permissive = []string{
	"0BSD", "Apache-2.0", "BSD-1-Clause", "BSD-2-Clause", "BSD-2-Clause-Views", "BSD-3-Clause", "BSD-3-Clause-Open-MPI",
	"BSL-1.0", "CC-PDDC", "CC0-1.0", "curl", "GooglePatentClause", "GooglePatentsFile", "HPND", "IJG", "ISC", "MIT", "MIT-0",
	"NCSA", "NTP", "Unlicense", "Zlib",
}

// An exception lets one component's texts hold further licences, and says why to the reader of the list.
type exception struct {
	licences []string
	reason   string
}

var exceptions = map[string]exception{
	"github.com/eclipse/paho.mqtt.golang": {
		[]string{"EPL-2.0"},
		"offered under EPL-2.0 or EDL-1.0, and taken under EDL-1.0, which is BSD-3-Clause",
	},
	"ONNX Runtime": {
		[]string{"MPL-2.0", "JSON"},
		"MPL-2.0 covers only its own files, such as Eigen's, whose source is at https://gitlab.com/libeigen/eigen; " +
			"the JSON licence covers only RapidJSON's bin/jsonchecker, which is not in the library",
	},
	"Go": {[]string{"OpenSSL"}, "the OpenSSL licence covers only BoringCrypto, which an ordinary build does not link"},
}

// recognise names the licences in a text.
func recognise(text []byte) (licences []string) {
	for _, match := range licensecheck.Scan(text).Match {
		licences = append(licences, match.ID)
	}
	return licences
}

// judge sums up a component's licences. It refuses any that is not known to be safe.
func judge(name string, licences []string) (string, error) {
	excepted := exceptions[strings.Split(name, " v")[0]]
	var found, refused []string
	for _, licence := range licences {
		switch {
		case slices.Contains(permissive, licence):
			found = append(found, licence)
		case !slices.Contains(excepted.licences, licence):
			refused = append(refused, licence)
		}
	}
	if len(refused) > 0 {
		return "", fmt.Errorf("%s is not among the licences that may ship under Apache-2.0; do without it", list(refused))
	}
	if len(found) == 0 {
		return "", errors.New("no licence that allows shipping it was recognised; read its terms, or do without it")
	}
	if excepted.reason != "" {
		return list(found) + " (" + excepted.reason + ")", nil
	}
	return list(found), nil
}

func list(ids []string) string {
	slices.Sort(ids)
	return strings.Join(slices.Compact(ids), ", ")
}
