package host

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

const (
	maxValue       = 120 << 10 // Linux takes 128 KiB for one variable
	maxFile        = 4 << 20
	commandTimeout = 2 * time.Minute // a password manager may be asking its user
)

// Value is a variable with its value.
type Value struct {
	Name, Text string
	Secret     bool
}

// Values finds the values of p's variables: env files first, so that a variable
// granted by name wins. A plain variable that the caller lacks is left out.
func Values(ctx context.Context, p policy.Policy) (values []Value, err error) {
	for _, file := range p.EnvFiles {
		text, err := ReadText(file.Value, maxFile)
		if err != nil {
			return nil, fmt.Errorf("reading the env file: %w", err)
		}
		parsed, err := ParseEnvFile(string(text), os.LookupEnv)
		if err != nil {
			return nil, fmt.Errorf("%s:%w", file.Value, err)
		}
		values = append(values, parsed...)
	}
	for _, v := range p.Variables {
		if _, set := os.LookupEnv(v.Ref); !v.Secret && v.Kind == policy.FromEnv && !set {
			continue
		}
		text, err := value(ctx, v)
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

func value(ctx context.Context, v policy.Variable) (string, error) {
	var data []byte
	var err error
	switch v.Kind {
	case policy.Literal:
		return v.Ref, nil
	case policy.FromEnv:
		text, set := os.LookupEnv(v.Ref)
		if !set {
			return "", fmt.Errorf("$%s is not set; export it, or use file: or cmd:, since most clients strip the environment", v.Ref)
		}
		return text, nil
	case policy.FromFile:
		if data, err = ReadText(v.Ref, maxValue); err != nil {
			return "", fmt.Errorf("%w; check the file", err)
		}
	case policy.FromCommand:
		if data, err = output(ctx, v.Ref); err != nil {
			return "", fmt.Errorf("its command failed (%w); run it by hand to see why", err)
		}
	}
	return strings.TrimRight(string(data), "\r\n"), nil
}

// output runs a secret's command. It gets no stdin, which carries the protocol,
// and its stderr is dropped, which could show the value.
func output(ctx context.Context, command string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var out cappedBuffer
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stdout, cmd.WaitDelay = &out, time.Second
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) { // which only means that it left an agent running
		return nil, err
	}
	return out.data, nil
}

type cappedBuffer struct{ data []byte }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if len(b.data) > maxValue {
		return 0, io.ErrShortBuffer
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// Certificates returns the certificates in a PEM or DER file, as PEM, and
// nothing else: such files sometimes hold a private key too.
func Certificates(path string) ([]byte, error) {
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
