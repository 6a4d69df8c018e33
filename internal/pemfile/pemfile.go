// Package pemfile reads certificates as people save them.
package pemfile

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"

	"github.com/clusterreach/clusterreach/internal/textfile"
)

// Clean returns PEM without the marks, indentation and blank lines that
// encoding/pem trips over. It also takes PEM in base64, as a kubeconfig has it.
func Clean(data []byte) []byte {
	data = textfile.Clean(data)
	if decoded, err := base64.StdEncoding.DecodeString(string(bytes.TrimSpace(data))); err == nil {
		data = textfile.Clean(decoded)
	}
	var clean []byte
	for line := range bytes.Lines(data) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			clean = append(append(clean, line...), '\n')
		}
	}
	return clean
}

// Pool returns the certificates in data. The error completes a sentence about it.
func Pool(data []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(Clean(data)) {
		return nil, errors.New("holds no certificate in PEM (-----BEGIN CERTIFICATE-----)")
	}
	return pool, nil
}
