# The .deb and the tarball. See docs/install.md.

.PHONY: package package-test

# The Makefile's own VERSION may be a bare hash, which no package manager can put in order.
package: export PACKAGE_VERSION := $(if $(filter file,$(origin VERSION)),,$(VERSION))
package:
	@$(SETUP) compiler onnxruntime packaging
	appliance/packaging/package.sh

package-test: export TEST_MODEL := $(value MODEL)
package-test: package
	@$(SETUP) peers footage sandbox
	appliance/packaging/package-test.sh
