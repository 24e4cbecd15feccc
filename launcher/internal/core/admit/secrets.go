package admit

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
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

// ReadValues finds the values of the granted variables: env files first, so that
// a variable granted by name wins. A plain variable that the caller lacks is left out.
func (d *Draft) ReadValues(ctx context.Context) (values []Value, err error) {
	for _, file := range d.policy.EnvFiles {
		parsed, err := d.readEnvFile(file.Value)
		if err != nil {
			return nil, err
		}
		values = append(values, parsed...)
	}
	for _, v := range d.policy.Variables {
		if _, set := d.host.LookupEnv(v.Ref); !v.Secret && v.Kind == policy.FromEnv && !set {
			continue
		}
		text, err := d.readValue(ctx, v)
		if err == nil && v.Secret && text == "" {
			err = fmt.Errorf("its %s source is empty; give it a value", v.Kind)
		}
		if errors.As(err, new(refusal)) {
			return nil, fmt.Errorf("refusing the secret %s: %w", v.Name, err)
		} else if err != nil {
			return nil, fmt.Errorf("the secret %s is missing: %w", v.Name, err)
		}
		values = append(values, Value{v.Name, text, v.Secret})
	}
	for i, v := range values {
		if slices.Contains(d.policy.Needed(), v.Name) { // HTTP drops these, and so may the server
			values[i].Text = strings.TrimSpace(v.Text)
		}
		if len(v.Text) > maxValue || strings.Contains(v.Text, "\x00") {
			return nil, fmt.Errorf("the value of %s is over %d KiB or is not text; mount it as a file instead",
				v.Name, maxValue>>10)
		}
	}
	return values, checkNeeded(d.policy, values)
}

func (d *Draft) readEnvFile(path string) ([]Value, error) {
	var text string
	file, err := d.open(Input{EnvFile, path}, os.O_RDONLY)
	if err == nil {
		text, err = file.ReadText(maxFile)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the env file: %w", err)
	}
	values, err := parseEnvFile(text, func(name string) (string, error) {
		value, set := d.host.LookupEnv(name)
		switch {
		case !set: // The name is not shown: it may be a secret on a line of its own.
			return "", errors.New("this line has no =, and names no variable of the caller's; write KEY=VALUE")
		case file.Exposed:
			return "", fmt.Errorf("this line asks for your $%s, and a sandbox can write in the file's folder; "+
				"remove it, and if it is meant add --secret %[1]s=env:%[1]s", name)
		}
		return value, nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return values, nil
}

func (d *Draft) readValue(ctx context.Context, v policy.Variable) (text string, err error) {
	switch v.Kind {
	case policy.Literal:
		return v.Ref, nil
	case policy.FromEnv:
		text, set := d.host.LookupEnv(v.Ref)
		if !set {
			return "", fmt.Errorf("$%s is not set; export it, or use file: or cmd:, "+
				"since most clients strip the environment", v.Ref)
		}
		return text, nil
	case policy.FromFile:
		text, err = d.readSecretFile(v.Ref)
	case policy.FromCommand:
		text, err = d.runSecretCommand(ctx, v.Ref)
	}
	return strings.TrimRight(text, "\r\n"), err
}

func (d *Draft) readSecretFile(path string) (string, error) {
	file, err := d.open(Input{SecretFile, path}, os.O_RDONLY)
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("%w; check the file", err)
	} else if err != nil {
		return "", err
	}
	return file.ReadText(maxValue)
}

// runSecretCommand cannot hand the shell the files that it checked. So none of
// them may be within reach of a sandbox that is running, which could swap it.
func (d *Draft) runSecretCommand(ctx context.Context, command string) (string, error) {
	for _, in := range d.host.namedBy(command) {
		if err := d.checkNamed(in); err != nil {
			return "", err
		}
	}
	output, err := d.host.Run(ctx, command)
	if err != nil {
		return "", fmt.Errorf("its command failed (%w); run it by hand to see why", err)
	}
	return string(output), nil
}

func (d *Draft) checkNamed(in Input) error {
	if in.Kind == absentPath {
		t, _ := follow(in.Path) // as far as it goes
		return d.host.checkNoWriterRuns(t)
	}
	file, err := d.open(in, noAccess)
	if err != nil {
		return err
	}
	_ = file.Close()
	if in.Kind == namedFolder {
		return nil
	}
	return d.host.checkNoWriterRuns(file.trail)
}

// Certificates returns the certificates in a PEM or DER file, as PEM, and
// nothing else: such files sometimes hold a private key too.
func (h *Host) Certificates(path string) ([]byte, error) {
	var data []byte
	file, err := h.Open(Input{CAFile, path})
	if err == nil {
		data, err = file.ReadAll(maxFile)
	}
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
