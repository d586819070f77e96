// Package peers tests bin/gantry with Triton's real clients, and beside the real Triton.
// The tests need the build tag "peers"; triton.mk installs what they use and runs them.
package peers
