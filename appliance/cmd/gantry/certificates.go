// Many cameras sign their own certificate under a negative serial number, which Go otherwise refuses even to read.
//go:debug x509negativeserial=1

package main
