package image

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

const maxManifest = 1 << 20

// record is the file that says which image an archive, as it is now, was loaded
// as. With it a start need not read the archive.
func record(e *docker.Engine, file string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(file, &stat); err != nil {
		return "", fmt.Errorf("cannot read the archive %s: %w; check the path", file, err)
	}
	return state.Path(state.Archives, state.Hash(e.Host, file, fmt.Sprint(stat.Ino, stat.Size, stat.Mtim, stat.Ctim))), nil
}

func findArchive(ctx context.Context, e *docker.Engine, file string) (docker.Image, error) {
	name, err := record(e, file)
	if err != nil {
		return docker.Image{}, err
	}
	id, err := os.ReadFile(name)
	if err != nil {
		return docker.Image{}, docker.ErrNoImage
	}
	return e.Image(ctx, string(id))
}

// LoadedArchives returns the IDs of the images that came from archives.
func LoadedArchives() (ids []string) {
	for _, name := range state.List(state.Path(state.Archives)) {
		if id, err := os.ReadFile(state.Path(state.Archives, name)); err == nil {
			ids = append(ids, string(id))
		}
	}
	return ids
}

func loadArchive(ctx context.Context, e *docker.Engine, file string) error {
	name, err := record(e, file)
	if err != nil {
		return err
	}
	source, err := os.Open(file)
	if err != nil {
		return fmt.Errorf("cannot read the archive: %w; check its permissions", err)
	}
	defer source.Close()
	ui.Infof("loading %s", file)
	reader, writer := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		err := withoutTags(writer, source)
		_ = writer.CloseWithError(err)
		copied <- err
	}()
	ref, err := e.Load(ctx, reader)
	_ = reader.Close()
	if copyErr := <-copied; copyErr != nil && !errors.Is(copyErr, io.ErrClosedPipe) {
		err = copyErr
	}
	if err != nil {
		return fmt.Errorf("cannot load %s: %w; make it with docker save, of one image, plain or gzipped", file, err)
	}
	loaded, err := e.Image(ctx, ref)
	if err != nil {
		return err
	}
	return state.Write(name, loaded.ID)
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
		if slices.Contains([]string{"manifest.json", "repositories", "index.json", "oci-layout"}, strings.ToLower(path.Base(name))) {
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
