package main

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"math/big"
	"testing"
)

func TestCertificateWithANegativeSerialNumberIsRead(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(0x7A7B7C7D)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	read, err := x509.ParseCertificate(bytes.Replace(der, []byte{0x7A, 0x7B, 0x7C, 0x7D}, []byte{0x8A, 0x7B, 0x7C, 0x7D}, 1))
	if err != nil || read.SerialNumber.Sign() >= 0 {
		t.Errorf("%v, %v", read, err)
	}
}
