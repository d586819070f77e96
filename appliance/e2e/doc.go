// Package e2e tests the built program against real peers.
//
// GANTRY_TEST_BINARY names a program to test instead of building one, and GANTRY_TEST_ENGINE its engine
// (cpu by default). GANTRY_TEST_CAMERAS is the number of cameras in TestMJPEGCamerasAgreeWithUltralytics.
package e2e
