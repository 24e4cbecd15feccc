package oci

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/source"
)

const maxManifest = 1 << 20

// LoadUntagged loads an archive whose names are not ours to trust, and returns the image's ID.
func LoadUntagged(ctx context.Context, e source.Engine, archive io.Reader) (string, error) {
	reader, writer := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		err := withoutTags(writer, archive)
		_ = writer.CloseWithError(err)
		copied <- err
	}()
	id, err := e.Load(ctx, reader)
	_ = reader.Close()
	if copyErr := <-copied; copyErr != nil && !errors.Is(copyErr, io.ErrClosedPipe) {
		err = copyErr
	}
	return id, err
}

// withoutTags copies an image archive without the names in it, which the engine
// would take from whichever images have them now.
//
// Every entry that could carry a name is dropped, wherever it lies, since a link
// could lead it to the top. A manifest of our own making comes last.
func withoutTags(dst io.Writer, src io.Reader) error {
	buffered := bufio.NewReaderSize(src, 1<<20)
	src = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if src, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	var manifest []struct {
		Config string
		Layers []string
	}
	in, out := tar.NewReader(src), tar.NewWriter(dst)
	for {
		header, err := in.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return fmt.Errorf("it is not a tar file (%w)", err)
		}
		name := path.Clean("/" + header.Name)
		if name == "/manifest.json" {
			if err := json.NewDecoder(io.LimitReader(in, maxManifest)).Decode(&manifest); err != nil {
				return fmt.Errorf("its manifest.json is malformed (%w)", err)
			}
		}
		if slices.Contains([]string{"manifest.json", "repositories", "index.json", "oci-layout"},
			strings.ToLower(path.Base(name))) {
			continue
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
	if len(manifest) != 1 {
		return fmt.Errorf("its manifest.json lists %d images", len(manifest))
	}
	data, _ := json.Marshal(manifest)
	if err := out.WriteHeader(&tar.Header{Name: "manifest.json", Mode: 0o644, Size: int64(len(data))}); err != nil {
		return err
	}
	if _, err := out.Write(data); err != nil {
		return err
	}
	return out.Close()
}
