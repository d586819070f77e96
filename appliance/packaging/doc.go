// Package packaging holds the scripts that set up a checkout and build the packages, and their tests.
package packaging
