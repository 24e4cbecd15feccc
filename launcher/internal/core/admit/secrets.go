package admit

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

const (
	maxValue = 120 << 10 // Linux takes 128 KiB for one variable
	maxFile  = 4 << 20
)

// Value is a variable with its value.
type Value struct {
	Name, Text string
	Secret     bool
}

// ReadValues finds the values of the granted variables: env files first, so that a variable
// granted by name wins. A plain variable that the caller lacks is left out.
func (d *Draft) ReadValues(ctx context.Context) (values []Value, err error) {
	p := d.policy
	for _, file := range p.EnvFiles {
		text, err := ReadText(file.Value, maxFile)
		if err != nil {
			return nil, fmt.Errorf("reading the env file: %w", err)
		}
		parsed, err := ParseEnvFile(string(text), d.host.LookupEnv)
		if err != nil {
			return nil, fmt.Errorf("%s:%w", file.Value, err)
		}
		values = append(values, parsed...)
	}
	for _, v := range p.Variables {
		if _, set := d.host.LookupEnv(v.Ref); !v.Secret && v.Kind == policy.FromEnv && !set {
			continue
		}
		text, err := d.value(ctx, v)
		if err == nil && v.Secret && text == "" {
			err = fmt.Errorf("its %s source is empty; give it a value", v.Kind)
		}
		if err != nil {
			return nil, fmt.Errorf("the secret %s is missing: %w", v.Name, err)
		}
		values = append(values, Value{v.Name, text, v.Secret})
	}
	for _, v := range values {
		if len(v.Text) > maxValue || strings.Contains(v.Text, "\x00") {
			return nil, fmt.Errorf("the value of %s is over %d KiB or is not text; mount it as a file instead", v.Name, maxValue>>10)
		}
	}
	return values, nil
}

func (d *Draft) value(ctx context.Context, v policy.Variable) (string, error) {
	var data []byte
	var err error
	switch v.Kind {
	case policy.Literal:
		return v.Ref, nil
	case policy.FromEnv:
		text, set := d.host.LookupEnv(v.Ref)
		if !set {
			return "", fmt.Errorf("$%s is not set; export it, or use file: or cmd:, since most clients strip the environment", v.Ref)
		}
		return text, nil
	case policy.FromFile:
		if data, err = ReadText(v.Ref, maxValue); err != nil {
			return "", fmt.Errorf("%w; check the file", err)
		}
	case policy.FromCommand:
		if data, err = d.host.Run(ctx, v.Ref); err != nil {
			return "", fmt.Errorf("its command failed (%w); run it by hand to see why", err)
		}
	}
	return strings.TrimRight(string(data), "\r\n"), nil
}

// Certificates returns the certificates in a PEM or DER file, as PEM, and
// nothing else: such files sometimes hold a private key too. An empty path has none.
func (h *Host) Certificates(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	data, err := ReadFile(path, maxFile)
	if err != nil {
		return nil, fmt.Errorf("reading the CA file: %w", err)
	}
	var bundle bytes.Buffer
	if _, err := x509.ParseCertificate(data); err == nil {
		_ = pem.Encode(&bundle, &pem.Block{Type: "CERTIFICATE", Bytes: data})
	} else if text, err := safetext.Decode(data); err == nil {
		data = text
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			_ = pem.Encode(&bundle, block)
		}
	}
	if bundle.Len() == 0 {
		return nil, fmt.Errorf("the CA file %s holds no certificate; give a file with BEGIN CERTIFICATE blocks", path)
	}
	return bundle.Bytes(), nil
}
